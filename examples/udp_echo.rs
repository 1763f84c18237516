//! Sends each datagram back to its sender: `udp_echo [ADDR]`.

use std::process::ExitCode;
use std::time::Duration;

use loopgroup::{DatagramBatch, EventLoopGroup, UdpOptions, UdpSocket};

async fn echo(socket: UdpSocket) {
    let mut batch = DatagramBatch::new();
    loop {
        match socket.recv_batch(&mut batch).await {
            // Each goes back to its peer, from the address that it came to. An error concerns one
            // datagram, which its sender must be ready to lose.
            Ok(()) => _ = socket.send_batch(&mut batch).await,
            // An error that lasts must not keep the loop busy.
            Err(_) => loopgroup::sleep(Duration::from_millis(1)).await,
        }
    }
}

fn main() -> ExitCode {
    launch::main(|| {
        let workers = EventLoopGroup::new(0)?;
        let socket = UdpOptions::new().bind(launch::address())?;
        let address = socket.local_addr()?;
        let start = || UdpSocket::adopt(socket).map(|it| loopgroup::spawn_local(echo(it)));
        workers.next().submit(start)?.wait()??;
        launch::serve_until_signal(address, &workers)
    })
}
