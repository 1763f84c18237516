use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::{self, IpAddr, SocketAddr};
use std::{fmt, iter};

use loopgroup_core::Source;
use loopgroup_core::udp::Transmit;
use socket2::Type;

use super::MAX_DATAGRAM;
use super::batch::{DatagramBatch, Receipt};
use super::datagram::Datagram;
use super::options::UdpOptions;
use super::system::SystemSocket;
use crate::address::Address;
use crate::error::context;
use crate::event_loop::yield_now;
use crate::transport::adoption;
use crate::transport::watch::{Direction, Watch};

/// How many datagrams or trains may go one way before the loop must have a turn.
const BUDGET: usize = 64;
/// The read-ahead gives back the room for any more datagrams, once it is empty.
const KEPT_READ_AHEAD: usize = 256;

thread_local! {
    /// Where `recv` receives, before it copies each datagram out. All sockets of a thread share it.
    static SCRATCH: RefCell<DatagramBatch> = RefCell::default();
}

/// A UDP socket for `async` code. It belongs to one loop, whose futures may share it.
///
/// An error concerns one call, and the socket stays usable. After 64 datagrams or trains of
/// them in a row it lets the loop take a turn, so a flood starves nobody. It does not hold up a
/// shutdown.
///
/// For the most datagrams a second, use [`recv_batch`](Self::recv_batch) and
/// [`send_batch`](Self::send_batch).
///
/// ```
/// use loopgroup::UdpSocket;
///
/// loopgroup::block_on(async {
///     let (ours, theirs) = (UdpSocket::bind("127.0.0.1:0")?, UdpSocket::bind("127.0.0.1:0")?);
///     ours.send_to("ping", theirs.local_addr()?).await?;
///     let datagram = theirs.recv().await?;
///     assert_eq!((datagram.bytes(), datagram.peer()), (&b"ping"[..], ours.local_addr()?));
///     Ok::<(), std::io::Error>(())
/// })??;
/// # Ok::<(), std::io::Error>(())
/// ```
#[doc(alias("DatagramChannel", "NioDatagramChannel"))]
pub struct UdpSocket {
    socket: SystemSocket,
    watch: Watch,
    max_datagram: usize,
    /// What is left of the last batch that `recv` took from the system.
    read_ahead: RefCell<VecDeque<Datagram>>,
    receive_budget: Cell<usize>,
    send_budget: Cell<usize>,
}

impl UdpSocket {
    /// Binds `address` on the current loop. [`UdpOptions`] binds on any thread, and has settings.
    ///
    /// # Errors
    ///
    /// As for [`UdpOptions::bind`] and [`adopt`](Self::adopt).
    pub fn bind(address: impl Into<Address>) -> io::Result<Self> {
        Self::adopt(UdpOptions::new().bind(address)?)
    }

    /// Takes over `socket` on the current loop, and makes it non-blocking.
    ///
    /// # Errors
    ///
    /// If it is no datagram socket, or this thread is running no loop.
    pub fn adopt(socket: net::UdpSocket) -> io::Result<Self> {
        let source = Source::new(socket);
        let adopt = || {
            adoption::require_type(&source, Type::DGRAM)?;
            Ok(Self {
                socket: SystemSocket::new(source.clone())?,
                watch: Watch::new(source)?,
                max_datagram: MAX_DATAGRAM,
                read_ahead: RefCell::default(),
                receive_budget: Cell::new(BUDGET),
                send_budget: Cell::new(BUDGET),
            })
        };
        adopt().map_err(|error| context(error, "cannot adopt a UDP socket"))
    }

    /// Cuts each datagram to `bytes`, and [says so](Datagram::is_truncated). By default none is cut.
    pub fn set_max_datagram_size(&mut self, bytes: usize) {
        self.max_datagram = bytes.min(MAX_DATAGRAM);
    }

    /// Makes `peer` the target of [`send`](Self::send), and the only source of datagrams.
    ///
    /// # Errors
    ///
    /// If the system has no route to it.
    pub fn connect(&self, peer: SocketAddr) -> io::Result<()> {
        let connected = self.as_std().connect(peer);
        connected.map_err(|error| context(error, format_args!("cannot connect to {peer}")))
    }

    /// The next datagram, in an allocation of its own size. It is cancel safe.
    ///
    /// Datagrams that have queued up are taken from the system together, for the next calls.
    ///
    /// # Errors
    ///
    /// Once for each refusal of an earlier datagram that the system learns of. Unix tells only
    /// connected sockets. Once the loop has ended, every call that would wait fails.
    pub async fn recv(&self) -> io::Result<Datagram> {
        loop {
            if self.has_read_ahead() && self.receive_budget.get() == 0 {
                // The selector knows nothing of these datagrams, so it cannot end a wait.
                self.receive_budget.set(BUDGET);
                yield_now().await;
                // Other receivers may have spent the budget meanwhile.
                self.receive_budget.set(BUDGET);
            }
            let next = || self.pop_read_ahead().map_or_else(|| self.read_some(), Ok);
            if let Some(result) = self.attempt(Direction::Read, next) {
                spend(&self.receive_budget, 1);
                return result.map(|datagram| datagram.cut_to(self.max_datagram));
            }
            self.wait(Direction::Read).await?;
        }
    }

    /// Replaces the contents of `batch` with the next datagrams: at least one, and as many as one
    /// system call gives. They are not copied again. It is cancel safe.
    ///
    /// # Errors
    ///
    /// As for [`recv`](Self::recv). The batch is then empty.
    #[doc(alias = "recvmmsg")]
    pub async fn recv_batch(&self, batch: &mut DatagramBatch) -> io::Result<()> {
        batch.clear();
        while !self.has_read_ahead() {
            let receive = || self.receive_into(batch, self.max_datagram);
            match self.attempt(Direction::Read, receive).transpose() {
                Ok(Some(receipt)) => {
                    // Not before datagrams queue up: a single exchange is spared the calls.
                    if receipt.trains > 1 {
                        self.socket.ask_for_trains();
                    }
                    // With the socket drained, the next call would only be told to wait.
                    let cost = if receipt.is_full {
                        receipt.trains
                    } else {
                        BUDGET
                    };
                    spend(&self.receive_budget, cost);
                    return Ok(());
                }
                Ok(None) => self.wait(Direction::Read).await?,
                Err(error) => {
                    spend(&self.receive_budget, 1);
                    return Err(error);
                }
            }
        }
        while let Some(datagram) = self.pop_read_ahead() {
            batch.push_ref(datagram.borrow().cut_to(self.max_datagram));
        }
        Ok(())
    }

    /// Sends one datagram to `peer`. If the future is dropped before it is done, none is sent.
    ///
    /// # Errors
    ///
    /// If the datagram was not sent: it is too large or has no route, or the system used this call
    /// to report the refusal of an earlier one.
    pub async fn send_to(&self, bytes: impl AsRef<[u8]>, peer: SocketAddr) -> io::Result<()> {
        let send = || self.as_std().send_to(bytes.as_ref(), peer);
        let sent = self.send_one(send).await;
        sent.map_err(|error| cannot_send(error, peer))
    }

    /// Like [`send_to`](Self::send_to), from `local_ip`. A socket that is bound to `0.0.0.0` or
    /// `[::]` replies this way, since a peer drops a reply from an address that it did not ask.
    ///
    /// The system chooses the address if `local_ip` is `None` or cannot be a sender's, as a
    /// broadcast or multicast address cannot.
    ///
    /// ```
    /// async fn echo_one(socket: &loopgroup::UdpSocket) -> std::io::Result<()> {
    ///     let request = socket.recv().await?;
    ///     socket.send_from(request.bytes(), request.local_ip(), request.peer()).await
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`send_to`](Self::send_to).
    pub async fn send_from(
        &self,
        bytes: impl AsRef<[u8]>,
        local_ip: Option<IpAddr>,
        peer: SocketAddr,
    ) -> io::Result<()> {
        let bytes = bytes.as_ref();
        let transmit = Transmit {
            bytes,
            segment_size: None,
            local_ip,
            peer,
        };
        let send = || self.socket.send(iter::once(transmit)).map(|_| bytes.len());
        let sent = self.send_one(send).await;
        sent.map_err(|error| cannot_send(error, peer))
    }

    /// Sends the datagrams of `batch` in order, and leaves it empty. If the future is dropped, or
    /// the loop has ended, the batch holds those that have not been tried.
    ///
    /// # Errors
    ///
    /// The error of the first datagram that was not sent, as for [`send_to`](Self::send_to). A
    /// failure costs only that datagram: all the others are still tried.
    #[doc(alias = "sendmmsg")]
    pub async fn send_batch(&self, batch: &mut DatagramBatch) -> io::Result<()> {
        let mut outcome = Ok(());
        while let Some(peer) = batch.first_peer() {
            let send = || self.socket.send(batch.transmits());
            match self.attempt(Direction::Write, send) {
                None => self.wait(Direction::Write).await?,
                Some(Ok(trains)) => self.count_sent(trains, batch.remove_trains(trains)),
                Some(Err(error)) => {
                    self.count_sent(1, 0);
                    // Some routes take no trains, or none of this size, but do take datagrams.
                    if !batch.split_first_train() || is_about_earlier_datagram(&error) {
                        batch.remove_trains(1);
                        outcome = outcome.and_then(|()| Err(cannot_send(error, peer)));
                    }
                }
            }
        }
        outcome
    }

    /// Sends one datagram to the [connected](Self::connect) peer.
    ///
    /// # Errors
    ///
    /// As for [`send_to`](Self::send_to), and if there is no such peer.
    pub async fn send(&self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.send_one(|| self.as_std().send(bytes.as_ref())).await
    }

    /// Where it is bound, with the real port.
    ///
    /// # Errors
    ///
    /// If the system cannot tell.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.as_std().local_addr()
    }

    /// The socket, for options such as broadcast and multicast. It must stay non-blocking.
    ///
    /// Do not mix its receiving calls with ours: they would miss the datagrams that
    /// [`recv`](Self::recv) has read ahead, and after a [`recv_batch`](Self::recv_batch) could get
    /// several as one.
    pub fn as_std(&self) -> &net::UdpSocket {
        self.socket.as_std()
    }

    /// Closes the socket, and waits until its port is free. A drop frees it a turn or two later.
    pub async fn close(self) {
        self.watch.into_source().await;
    }
}

/// Receiving.
impl UdpSocket {
    fn receive_into(&self, batch: &mut DatagramBatch, limit: usize) -> io::Result<Receipt> {
        let receipt = batch.fill(limit, |slots, received| {
            self.socket.receive(slots, received)
        })?;
        self.watch.stats().bytes_received.add(receipt.bytes);
        Ok(receipt)
    }

    /// Takes a batch from the system. Returns its first datagram, and keeps the rest.
    fn read_some(&self) -> io::Result<Datagram> {
        let first = SCRATCH.with_borrow_mut(|batch| {
            self.receive_into(batch, MAX_DATAGRAM)?;
            let mut datagrams = batch.iter().map(Datagram::from);
            let first = datagrams.next().ok_or(ErrorKind::WouldBlock)?;
            self.read_ahead.borrow_mut().extend(datagrams);
            io::Result::Ok(first)
        })?;
        let kept = self.read_ahead.borrow().len();
        self.watch.wake(Direction::Read, kept);
        Ok(first)
    }

    fn has_read_ahead(&self) -> bool {
        !self.read_ahead.borrow().is_empty()
    }

    fn pop_read_ahead(&self) -> Option<Datagram> {
        let mut read_ahead = self.read_ahead.borrow_mut();
        let datagram = read_ahead.pop_front()?;
        if read_ahead.is_empty() {
            read_ahead.shrink_to(KEPT_READ_AHEAD);
        }
        Some(datagram)
    }
}

/// Sending, and taking turns.
impl UdpSocket {
    /// Repeats `send`, which returns a count of bytes, until it does not block.
    async fn send_one(&self, send: impl Fn() -> io::Result<usize>) -> io::Result<()> {
        loop {
            if let Some(sent) = self.attempt(Direction::Write, &send) {
                self.count_sent(1, *sent.as_ref().unwrap_or(&0));
                return sent.map(drop);
            }
            self.wait(Direction::Write).await?;
        }
    }

    fn count_sent(&self, trains: usize, bytes: usize) {
        spend(&self.send_budget, trains);
        self.watch.stats().bytes_sent.add(bytes);
        // The socket did not block, so the next sender need not wait for the selector to say so.
        self.watch.wake(Direction::Write, 1);
    }

    /// The result of `call`, or `None` if the caller must [`wait`](Self::wait) first.
    fn attempt<T>(
        &self,
        direction: Direction,
        mut call: impl FnMut() -> io::Result<T>,
    ) -> Option<io::Result<T>> {
        let budget = match direction {
            Direction::Read => &self.receive_budget,
            Direction::Write => &self.send_budget,
        };
        while budget.get() > 0 {
            match call() {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                result => return Some(result),
            }
        }
        None
    }

    async fn wait(&self, direction: Direction) -> io::Result<()> {
        self.watch.wait(direction).await?;
        // The loop has had its turn, whichever direction gave it one.
        self.receive_budget.set(BUDGET);
        self.send_budget.set(BUDGET);
        Ok(())
    }
}

fn spend(budget: &Cell<usize>, cost: usize) {
    budget.set(budget.get().saturating_sub(cost));
}

/// The system reports a refusal once, with a later call. Trying again would hide it.
fn is_about_earlier_datagram(error: &io::Error) -> bool {
    use ErrorKind::{ConnectionRefused, HostUnreachable};
    matches!(error.kind(), ConnectionRefused | HostUnreachable)
}

fn cannot_send(error: io::Error, peer: SocketAddr) -> io::Error {
    context(error, format_args!("cannot send to {peer}"))
}

impl fmt::Debug for UdpSocket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_std().fmt(f)
    }
}
