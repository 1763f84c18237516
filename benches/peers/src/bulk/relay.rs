//! Relays: tokio's, and floors that have a thread for each client and pass on its download alone.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::thread;

use anyhow::Result;
use rustix::pipe::{self, SpliceFlags};
use tokio::io::copy_bidirectional_with_sizes;

use crate::listen;
use crate::on_tokio::builder;

/// Eight times tokio's default, as those who relay much set it.
const BUFFER_SIZE: usize = 64 * 1024;
const PIPE_SIZE: usize = 256 * 1024;

pub(crate) fn on_tokio(port: u16) -> Result<()> {
    let listener = listen()?;
    listener.set_nonblocking(true)?;
    builder().build()?.block_on(async {
        let listener = tokio::net::TcpListener::from_std(listener)?;
        loop {
            let mut client = listener.accept().await?.0;
            tokio::spawn(async move {
                let mut upstream =
                    tokio::net::TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
                copy_bidirectional_with_sizes(&mut client, &mut upstream, BUFFER_SIZE, BUFFER_SIZE)
                    .await
            });
        }
    })
}

pub(crate) fn floor(
    port: u16,
    pass_on: fn(&TcpStream, &TcpStream) -> io::Result<()>,
) -> Result<()> {
    let listener = listen()?;
    loop {
        let client = listener.accept()?.0;
        let upstream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        thread::spawn(move || pass_on(&upstream, &client));
    }
}

pub(crate) fn copy(mut from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
    let mut room = vec![0; BUFFER_SIZE];
    while let len @ 1.. = from.read(&mut room)? {
        to.write_all(&room[..len])?;
    }
    Ok(())
}

pub(crate) fn splice(from: &TcpStream, to: &TcpStream) -> io::Result<()> {
    let ((reader, writer), flags) = (pipe::pipe()?, SpliceFlags::empty());
    pipe::fcntl_setpipe_size(&writer, PIPE_SIZE)?;
    while let mut left @ 1.. = pipe::splice(from, None, &writer, None, PIPE_SIZE, flags)? {
        while left > 0 {
            left -= pipe::splice(&reader, None, to, None, left, flags)?;
        }
    }
    Ok(())
}
