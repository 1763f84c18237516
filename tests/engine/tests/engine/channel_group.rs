use std::io::{self, Read};

use loopgroup::{
    Bytes, BytesMut, ChannelContext, ChannelGroup, ChannelOptions, CloseReason, EmbeddedChannel,
    Handler, LagPolicy, Pipeline, ServerBootstrap,
};
use support::{TestBackend, connect, eventually, on_every_backend, value};

on_every_backend!(members_on_several_loops_get_every_broadcast_and_then_the_close);

struct Joins(ChannelGroup<Bytes>);

impl Handler for Joins {
    type In = BytesMut;
    type Out = Bytes;

    fn on_active(&mut self, ctx: &mut ChannelContext<Self>) -> io::Result<()> {
        assert!(self.0.add(ctx.channel()));
        Ok(())
    }

    fn on_read(&mut self, _: &mut ChannelContext<Self>, _: BytesMut) -> io::Result<()> {
        Ok(())
    }
}

fn joining(group: &ChannelGroup<Bytes>) -> Pipeline<Bytes> {
    Pipeline::new().handler(Joins(group.clone()))
}

fn member(group: &ChannelGroup<Bytes>) -> EmbeddedChannel<Bytes> {
    EmbeddedChannel::new(joining(group))
}

fn received(member: &mut EmbeddedChannel<Bytes>) -> BytesMut {
    member.run();
    member.take_output()
}

#[test]
fn a_broadcast_reaches_the_members_that_the_filter_accepts() {
    let group = ChannelGroup::new();
    let (mut first, mut second) = (member(&group), member(&group));
    let id = first.channel().id();
    assert_eq!(group.broadcast("all,"), 2);
    assert_eq!(group.broadcast_if("others", |it| it.id() != id), 1);
    assert_eq!(received(&mut first), "all,");
    assert_eq!(received(&mut second), "all,others");
}

#[test]
fn a_channel_is_a_member_once_and_can_leave_and_return() {
    let group = ChannelGroup::new();
    let mut only = member(&group);
    let id = only.channel().id();
    assert!(!group.add(only.channel()));
    assert!(group.remove(id) && !group.remove(id));
    assert_eq!(group.broadcast("missed"), 0);
    assert!(group.add(only.channel()));
    only.run();
    group.get(id).unwrap().write("direct").unwrap();
    assert_eq!(received(&mut only), "direct");
}

#[test]
fn a_closed_channel_leaves_by_itself_and_cannot_return() {
    let group = ChannelGroup::new();
    let (mut ended, mut reset) = (member(&group), member(&group));
    ended.end_input();
    assert_eq!(group.len(), 1);
    reset.reset();
    group.add(ended.channel());
    assert!(group.is_empty());
}

#[test]
fn a_member_that_falls_behind_is_reset_and_the_others_miss_nothing() {
    let own_limit = ChannelOptions::new().max_queued(1000);
    for (group, options) in [
        (ChannelGroup::with_max_backlog(1000), ChannelOptions::new()),
        (ChannelGroup::new(), own_limit),
    ] {
        let mut slow = EmbeddedChannel::with_options(joining(&group), options).unwrap();
        let mut quick = member(&group);
        slow.set_output_capacity(0);
        let mut takers = Vec::new();
        for _ in 0..6 {
            takers.push(group.broadcast(vec![7; 300]));
            slow.run();
            assert_eq!(received(&mut quick), [7; 300][..]);
        }
        assert_eq!(takers, [2, 2, 2, 2, 1, 1]);
        assert!(matches!(slow.close_reason(), Some(CloseReason::Aborted)));
    }
}

#[test]
fn close_all_completes_with_the_last_member() {
    let group = ChannelGroup::new();
    assert!(group.close_all().is_done());
    let (mut slow, mut quick) = (member(&group), member(&group));
    slow.set_output_capacity(0);
    group.broadcast("bye");
    let closed = group.close_all();
    slow.run();
    assert_eq!(received(&mut quick), "bye");
    assert!(quick.close_reason().is_some() && !closed.is_done());
    slow.set_output_capacity(3);
    assert_eq!(received(&mut slow), "bye");
    assert!(closed.is_done() && group.is_empty());
}

#[test]
fn a_filter_may_use_its_group() {
    let group = ChannelGroup::new();
    let _members = [member(&group), member(&group)];
    assert_eq!(group.broadcast_if("last", |it| group.remove(it.id())), 2);
    assert!(group.is_empty());
}

fn members_on_several_loops_get_every_broadcast_and_then_the_close(backend: &TestBackend) {
    let (loops, group) = (backend.group(2), ChannelGroup::new());
    let to_join = group.clone();
    let server = ServerBootstrap::new(&loops, &loops)
        .child_handler(move |_| Ok(joining(&to_join)))
        .bind("127.0.0.1:0")
        .unwrap();
    let clients = [(); 4].map(|()| connect(&server));
    eventually("all to join", || group.len() == clients.len());
    let messages: Vec<_> = (0..200).map(|number| format!("{number},")).collect();
    for message in &messages {
        assert_eq!(group.broadcast(message.clone()), clients.len());
    }
    let closed = group.close_all();
    for mut client in clients {
        let mut text = String::new();
        client.read_to_string(&mut text).unwrap();
        assert_eq!(text, messages.concat());
    }
    value(closed);
    assert!(group.is_empty());
}

/// A member whose peer has stopped reading, and which is then sent more than it may be behind.
fn lagging(policy: LagPolicy) -> (ChannelGroup<Bytes>, EmbeddedChannel<Bytes>) {
    let group = ChannelGroup::with_lag_policy(10, policy);
    let mut slow = member(&group);
    slow.set_output_capacity(0);
    assert_eq!(group.broadcast("more than ten bytes"), 1);
    assert_eq!((group.broadcast("missed"), group.lagged()), (0, 1));
    slow.run();
    (group, slow)
}

#[test]
fn a_member_that_lags_can_be_skipped_until_it_has_caught_up() {
    let (group, mut slow) = lagging(LagPolicy::Skip);
    slow.set_output_capacity(100);
    assert_eq!(group.broadcast(", and later ones"), 1);
    assert_eq!(received(&mut slow), "more than ten bytes, and later ones");
}

#[test]
fn a_member_that_lags_can_be_closed_for_that_reason() {
    let (group, slow) = lagging(LagPolicy::Close);
    assert!(group.is_empty() && matches!(slow.close_reason(), Some(CloseReason::Lagged)));
}

#[test]
fn a_channel_in_several_groups_leaves_them_all_when_it_closes() {
    let groups = [(); 3].map(|()| ChannelGroup::new());
    let mut only = member(&groups[0]);
    assert!(groups[1].add(only.channel()) && groups[2].add(only.channel()));
    groups[1].remove(only.channel().id());
    only.end_input();
    assert!(groups.iter().all(ChannelGroup::is_empty));
}
