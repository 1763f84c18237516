//! Servers of the protocol of the example `file_server`. They trust their clients.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::thread;

use anyhow::Result;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt};

use crate::on_tokio::{builder, serve};

/// The file, and the line with its size.
fn open(name: &str) -> io::Result<(File, String)> {
    let file = File::open(bench_jobs::file::directory().join(name))?;
    let header = format!("{}\n", file.metadata()?.len());
    Ok((file, header))
}

/// It reads on the runtime's thread, which costs less than `tokio::fs` while the file is cached.
pub(crate) fn on_tokio() -> Result<()> {
    builder().build()?.block_on(serve(|stream| async move {
        let (reader, mut writer) = stream.into_split();
        let (mut names, mut buffer) = (tokio::io::BufReader::new(reader).lines(), vec![0; 1 << 16]);
        while let Some(name) = names.next_line().await? {
            let (mut file, header) = open(&name)?;
            writer.write_all(header.as_bytes()).await?;
            while let count @ 1.. = file.read(&mut buffer)? {
                writer.write_all(&buffer[..count]).await?;
            }
        }
        Ok(())
    }))
}

/// A thread for each client, which blocks in `sendfile`.
pub(crate) fn floor() -> Result<()> {
    let serve = |mut stream: &TcpStream| -> io::Result<()> {
        for name in BufReader::new(stream).lines() {
            let (file, header) = open(&name?)?;
            stream.write_all(header.as_bytes())?;
            while rustix::fs::sendfile(stream, &file, None, 1 << 30)? > 0 {}
        }
        Ok(())
    };
    let listener = crate::listen()?;
    loop {
        let (stream, _) = listener.accept()?;
        thread::spawn(move || serve(&stream));
    }
}
