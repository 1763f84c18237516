//! Serves the files under a directory: `file_server ADDR DIR`.
//!
//! A client sends a name and a newline. It gets the size, a newline and the bytes, or a line that
//! starts with `ERR`, and may then ask again.

use std::fs::File;
use std::io;
use std::process::ExitCode;
use std::sync::Arc;

use cap_std::fs::{Dir, OpenOptions};
use loopgroup::codec::{FrameError, Lines};
use loopgroup::{Bytes, ChannelContext, EventLoopGroup, Handler, Pipeline, ServerBootstrap};

const MAX_NAME: usize = 4096;

/// The file `name` and its size. `Dir` lets no name or link lead out of it.
fn open(root: &Dir, name: &[u8]) -> io::Result<(File, u64)> {
    let name = str::from_utf8(name).map_err(|_| io::Error::other("the name is not UTF-8"))?;
    let mut options = OpenOptions::new();
    // Opening a FIFO would wait for a writer.
    #[cfg(unix)]
    cap_std::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK | libc::O_NOCTTY);
    let file = root.open_with(name, options.read(true))?.into_std();
    match file.metadata()? {
        about if about.is_file() => Ok((file, about.len())),
        _ => Err(io::Error::other("not a regular file")),
    }
}

struct FileServer(Arc<Dir>);

impl Handler for FileServer {
    type In = Bytes;
    type Out = String;

    fn on_read(&mut self, ctx: &mut ChannelContext<Self>, name: Bytes) -> io::Result<()> {
        // Opening may wait for the disk. The pause keeps the answers in order.
        let (root, pause) = (self.0.clone(), ctx.pause());
        let opening = ctx
            .event_loop()
            .spawn_blocking(move || open(&root, &name))?;
        ctx.defer(opening, move |_, ctx, opened| {
            drop(pause);
            match opened? {
                Ok((file, size)) => {
                    ctx.write(size.to_string())?;
                    ctx.write_file(file, 0..size)
                }
                Err(error) => ctx.write(format!("ERR {error}")),
            }
        });
        Ok(())
    }

    fn on_error(&mut self, ctx: &mut ChannelContext<Self>, error: io::Error) -> io::Result<()> {
        match FrameError::of(&error) {
            Some(bad_line) => ctx.write(format!("ERR {bad_line}")),
            None => Err(error),
        }
    }
}

fn main() -> ExitCode {
    launch::main(|| {
        let path = launch::required(2, "file_server ADDR DIR")?;
        let root = Dir::open_ambient_dir(&path, cap_std::ambient_authority())
            .map_err(|error| io::Error::other(format!("cannot open {path}: {error}")))?;
        let root = Arc::new(root);
        let workers = EventLoopGroup::new(0)?;
        let boss = EventLoopGroup::new(1)?;
        let server = ServerBootstrap::new(&boss, &workers)
            .child_handler(move |_| {
                let lines = Pipeline::new().stage(Lines::new(MAX_NAME));
                Ok(lines.handler(FileServer(root.clone())))
            })
            .bind(launch::address())?;
        boss.shutdown_on_signal()?;
        launch::serve_until_signal(server.local_addr(), &workers)
    })
}
