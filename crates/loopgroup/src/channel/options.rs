use std::io;
use std::sync::Arc;
use std::time::Duration;

use socket2::{Socket, TcpKeepalive};

use crate::connection::Limits;
use crate::error::context;
use crate::sync::pressure::Marks;

/// The limits and socket options of a connection. One that is wrong, or that the system refuses,
/// fails the `bind` or `connect`.
///
/// ```
/// use std::time::Duration;
///
/// let options = loopgroup::ChannelOptions::new()
///     .water_marks(128 * 1024, 256 * 1024)
///     .keepalive(Duration::from_secs(60));
/// ```
#[doc(alias("ChannelOption", "ChannelConfig"))]
#[derive(Clone, Debug)]
#[must_use]
pub struct ChannelOptions {
    /// Its marks are the chosen ones, kept below the cap.
    pub(crate) limits: Arc<Limits>,
    chosen_marks: (usize, usize),
    pub(crate) auto_pause: Option<bool>,
    nodelay: bool,
    keepalive: Option<Duration>,
    send_buffer: Option<usize>,
    receive_buffer: Option<usize>,
}

impl ChannelOptions {
    /// The defaults.
    pub fn new() -> Self {
        let (low, high, cap) = (32 << 10, 64 << 10, 64 << 20);
        Self {
            limits: Arc::new(Limits {
                marks: Marks { low, high, cap },
                write_timeout: Duration::from_secs(60),
                linger_silence: Duration::from_secs(1),
                linger_limit: Duration::from_secs(30),
            }),
            chosen_marks: (low, high),
            auto_pause: None,
            nodelay: true,
            keepalive: None,
            send_buffer: None,
            receive_buffer: None,
        }
    }

    /// The channel is unwritable from when more than `high` bytes are queued until fewer than `low`
    /// are. The defaults are 32 and 64 KiB. Higher marks cost memory for each slow peer.
    #[doc(alias = "WriteBufferWaterMark")]
    pub fn water_marks(mut self, low: usize, high: usize) -> Self {
        self.chosen_marks = (low, high);
        let cap = self.limits.marks.cap;
        self.max_queued(cap)
    }

    /// A write is refused when this many bytes are queued already. The default is 64 MiB.
    /// Water marks that reach it are lowered, so that a full channel is never writable.
    pub fn max_queued(mut self, bytes: usize) -> Self {
        let high = self.chosen_marks.1.min(bytes.saturating_sub(1));
        let (low, cap) = (self.chosen_marks.0.min(high), bytes);
        Arc::make_mut(&mut self.limits).marks = Marks { low, high, cap };
        self
    }

    /// Whether a channel stops reading while the queued bytes that its own input caused are past
    /// the water marks. Bytes that others write to it don't count.
    /// By default accepted channels do and clients do not: two ends that both pause would deadlock.
    pub fn auto_pause(mut self, auto_pause: bool) -> Self {
        self.auto_pause = Some(auto_pause);
        self
    }

    /// The channel fails when bytes wait and the peer has acknowledged none for this long, which
    /// is noticed up to an eighth later. The default is 60 s, and `Duration::MAX` means never.
    ///
    /// Bytes that the system has taken wait only once the channel closes. To find a peer that is
    /// gone while it stays open, use [`Idle`](crate::codec::Idle) or [`keepalive`](Self::keepalive).
    pub fn write_timeout(mut self, timeout: Duration) -> Self {
        Arc::make_mut(&mut self.limits).write_timeout = timeout;
        self
    }

    /// After its last byte, a closing channel discards input until the peer closes too, is silent
    /// for `silence`, or `limit` has passed. The defaults are 1 s and 30 s. Without this wait,
    /// unread input makes the system send a reset, which destroys the reply.
    ///
    /// Unless one of the two is zero, it also stays until a TCP peer has acknowledged the whole
    /// reply. The [write timeout](Self::write_timeout) applies meanwhile.
    pub fn linger(mut self, silence: Duration, limit: Duration) -> Self {
        let limits = Arc::make_mut(&mut self.limits);
        (limits.linger_silence, limits.linger_limit) = (silence, limit);
        self
    }

    /// Sets `TCP_NODELAY`, which is on by default.
    #[doc(alias = "TCP_NODELAY")]
    pub fn nodelay(mut self, nodelay: bool) -> Self {
        self.nodelay = nodelay;
        self
    }

    /// Has TCP probe a peer that has been silent for `idle`, at least 1 s. It is off by default.
    #[doc(alias = "SO_KEEPALIVE")]
    pub fn keepalive(mut self, idle: Duration) -> Self {
        self.keepalive = Some(idle.max(Duration::from_secs(1)));
        self
    }

    /// Sets `SO_SNDBUF`. By default the system sizes it.
    #[doc(alias = "SO_SNDBUF")]
    pub fn send_buffer_size(mut self, bytes: usize) -> Self {
        self.send_buffer = Some(bytes.min(i32::MAX as usize));
        self
    }

    /// Sets `SO_RCVBUF`. By default the system sizes it.
    #[doc(alias = "SO_RCVBUF")]
    pub fn receive_buffer_size(mut self, bytes: usize) -> Self {
        self.receive_buffer = Some(bytes.min(i32::MAX as usize));
        self
    }

    /// How much unread input a connection in memory holds.
    pub(crate) fn memory_capacity(&self) -> usize {
        self.receive_buffer.unwrap_or(64 << 10).max(1)
    }

    pub(crate) fn check(&self) -> io::Result<()> {
        let ((low, high), cap) = (self.chosen_marks, self.limits.marks.cap);
        let problem = if low > high {
            format!("the low water mark, {low}, is above the high one, {high}")
        } else if cap == 0 {
            "`max_queued` is 0, so nothing could be written".to_owned()
        } else {
            return Ok(());
        };
        Err(io::Error::new(io::ErrorKind::InvalidInput, problem))
    }

    /// Sets the socket options. Those of TCP are left out unless `is_tcp`.
    pub(crate) fn apply(&self, socket: &Socket, is_tcp: bool) -> io::Result<()> {
        let named = |name, result: io::Result<()>| result.map_err(|error| context(error, name));
        if is_tcp {
            named("TCP_NODELAY", socket.set_tcp_nodelay(self.nodelay))?;
            if let Some(idle) = self.keepalive {
                let keepalive = TcpKeepalive::new().with_time(idle);
                named("SO_KEEPALIVE", socket.set_tcp_keepalive(&keepalive))?;
            }
        }
        if let Some(bytes) = self.send_buffer {
            named("SO_SNDBUF", socket.set_send_buffer_size(bytes))?;
        }
        if let Some(bytes) = self.receive_buffer {
            named("SO_RCVBUF", socket.set_recv_buffer_size(bytes))?;
        }
        Ok(())
    }
}

impl Default for ChannelOptions {
    fn default() -> Self {
        Self::new()
    }
}
