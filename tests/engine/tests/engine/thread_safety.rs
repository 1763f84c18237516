//! Which public types may cross threads. These checks fail to compile.

use loopgroup::*;

const fn shared<T: Send + Sync + Unpin>() {}
const fn sendable<T: Send>() {}
const fn error<T: std::error::Error + Send + Sync + Into<std::io::Error>>() {}

const _: () = {
    shared::<(
        EventLoopGroup,
        GroupHandle,
        GroupBuilder,
        EventLoop,
        VirtualClock,
    )>();
    shared::<(
        Providers,
        Backend,
        ShutdownGuard,
        ShutdownReport,
        PanicReport,
        Activity,
    )>();
    shared::<(
        ServerBootstrap,
        Server,
        Address,
        ChannelOptions,
        CloseReason,
    )>();
    shared::<(
        Channel,
        ChannelId,
        ChannelTimer,
        Pause,
        Interval,
        Sleep,
        Timeout<Sleep>,
    )>();
    // They only move their value, so it need not be `Sync`.
    shared::<(Promise<std::cell::Cell<u8>>, Completer<std::cell::Cell<u8>>)>();
    shared::<(Channel<std::cell::Cell<u8>>, LoopLocal<std::rc::Rc<u8>>)>();
    sendable::<(Task, ChannelEvent, SendStream)>();
    error::<PromiseError>();
    error::<Rejected>();
    error::<Elapsed>();
    error::<WriteError<Bytes>>();
};
