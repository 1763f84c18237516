//! tokio's current-thread runtime.

use anyhow::Result;
use tokio::net::UdpSocket;

use super::{DATAGRAM_ROOM, bind_udp};
use crate::on_tokio::builder;

pub(crate) fn echo_datagrams() -> Result<()> {
    let socket = bind_udp()?;
    socket.set_nonblocking(true)?;
    builder().build()?.block_on(async {
        let (socket, mut room) = (UdpSocket::from_std(socket)?, vec![0; DATAGRAM_ROOM]);
        loop {
            let (length, peer) = socket.recv_from(&mut room).await?;
            socket.send_to(&room[..length], peer).await?;
        }
    })
}
