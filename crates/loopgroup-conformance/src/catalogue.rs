//! The list of rules. One that is missing here is dead code, which the compiler reports.

use loopgroup_core::Capability;

use crate::support::Subject;

/// Passes every rule to the macro `$then`. A rule followed by `if` exists only on that platform.
///
/// A topic that tests a capability is written `seam::send_file needs SendFile { .. }`. Its rules
/// are skipped, with a notice, on a backend that does not claim the capability.
#[doc(hidden)]
#[macro_export]
macro_rules! __catalogue {
    ($then:path) => {
        $then! {
            seam::accept {
                a_connection_comes_with_its_peers_address,
                an_ipv6_connection_comes_with_its_peers_address,
                a_unix_connection_comes_with_no_address if unix,
                an_accepted_socket_is_non_blocking_and_usable,
                a_full_backlog_is_accepted_with_no_new_client,
                a_paused_listener_leaves_clients_in_the_backlog,
                a_paused_listener_takes_no_clients_ahead,
                a_client_that_resets_at_once_does_not_fail_the_listener,
                a_client_that_races_a_detach_is_reported_or_left_in_the_backlog,
                running_out_of_descriptors_pauses_the_listener_until_resumed if unix,
            }
            seam::arm {
                a_source_that_is_ready_already_is_reported_once,
                a_datagram_answers_an_arm_that_waits,
                an_empty_datagram_is_readable,
                a_refused_datagram_answers_an_arm_and_the_socket_goes_on if unix,
                arming_again_reports_what_is_still_unread,
                a_second_arm_replaces_the_first,
                a_second_arm_drops_the_interest_of_the_first if unix,
                interest_in_both_is_answered_once_by_either,
                a_reset_answers_any_interest,
                an_arm_and_receiving_do_not_disturb_each_other,
                a_finished_connect_is_writable,
                an_unanswered_connect_is_not_ready_and_can_be_detached,
                a_refused_connect_is_reported_with_its_error_left_in_the_socket,
                a_pipe_can_be_watched if unix,
            }
            seam::bulk {
                a_stream_that_turns_busy_and_quiet_again_loses_no_byte,
                a_stream_that_was_busy_rests_and_reports_how_it_ends,
            }
            seam::detach {
                detached_comes_once_and_last,
                an_unused_source_of_any_role_can_be_detached,
                the_source_is_released_by_the_time_of_detached,
                a_socket_is_closed_by_the_time_of_detached if unix,
                detach_never_shuts_the_socket_down,
                a_detached_socket_that_stays_open_is_not_watched,
                detach_loses_no_input,
                streams_detached_in_mid_flow_use_up_no_buffers,
                detach_cancels_a_blocked_send_and_counts_what_left,
                hundreds_of_streams_can_send_and_detach_in_one_turn,
            }
            seam::dropping {
                a_busy_selector_releases_every_source,
                every_socket_is_closed_by_the_time_the_drop_returns if unix,
                a_busy_selector_releases_every_batch,
                a_dropped_selector_leaves_shared_sockets_alone,
                the_kernel_touches_no_memory_after_the_drop,
                a_dropped_selector_leaks_no_descriptor if unix,
            }
            seam::end_of_input {
                bytes_that_arrive_with_the_fin_come_before_eof,
                eof_comes_once_and_leaves_the_selector_idle,
                sending_still_works_after_eof,
                receiving_goes_on_after_our_side_shuts_down,
                a_reset_is_one_failure_and_not_eof,
                bytes_that_arrive_before_a_reset_come_before_the_failure if target_os = "linux",
            }
            seam::fairness {
                select_does_not_block_while_events_are_queued,
                events_can_be_left_for_a_later_turn,
                select_collects_new_events_while_others_are_queued,
                a_selector_that_never_blocks_still_makes_progress,
                a_turn_ends_however_fast_a_peer_sends,
                a_flood_on_one_stream_starves_no_other,
                endless_sends_starve_no_receive,
            }
            seam::model {
                random_ops_deliver_every_byte_once_and_in_order,
                random_ops_leak_no_descriptor if unix,
            }
            seam::opening {
                the_name_can_be_written_in_a_variable,
                a_new_selector_is_idle,
                what_a_selector_supports_never_changes,
                selectors_on_several_threads_keep_apart,
                a_child_process_inherits_no_descriptor if unix,
            }
            seam::pause {
                a_stream_starts_paused,
                a_paused_stream_reports_nothing_until_resumed,
                a_pause_takes_hold_while_the_peer_keeps_sending,
                a_paused_stream_leaves_its_input_in_the_socket,
                repeating_a_pause_or_a_resume_is_harmless,
                resuming_finds_unread_bytes_though_the_peer_is_silent,
                a_stream_is_heard_again_after_input_piled_up_in_a_pause,
                rapid_pauses_cause_no_gap_repeat_or_stall,
                a_reset_while_paused_causes_no_spin_and_is_reported_once,
            }
            seam::quirks {
                a_pause_leaves_a_crowd_in_the_backlog,
                the_peers_half_close_does_not_answer_a_wait_to_write,
                an_urgent_byte_alone_causes_no_spin,
                a_passed_descriptor_does_not_stall_the_bytes_behind_it if unix,
                the_end_of_a_unix_stream_is_seen_though_it_comes_with_bytes if unix,
                every_batch_comes_back_with_its_bytes_alive,
            }
            seam::receive {
                a_long_stream_arrives_whole_in_buffers_that_can_be_kept,
                buffers_of_any_size_will_do,
                bytes_that_came_before_the_attach_are_received,
                receiving_goes_on_after_short_and_exactly_full_reads,
                a_stream_can_be_read_while_it_still_connects,
                hundreds_of_streams_can_send_at_once,
                urgent_data_does_not_stall_the_bytes_behind_it if unix,
                a_unix_stream_works_as_tcp_does if unix,
            }
            seam::refusals {
                an_unknown_op_is_refused_as_unsupported,
                a_token_that_was_never_attached_takes_no_op,
                every_op_after_detach_is_refused,
                an_op_that_does_not_fit_the_role_is_refused,
                a_refused_op_leaves_the_source_as_it_was,
                a_second_send_is_handed_back_until_sent_has_been_taken,
            }
            seam::send {
                a_paused_stream_can_send,
                an_empty_batch_is_answered,
                tiny_and_empty_chunks_arrive_in_order,
                a_batch_may_have_more_chunks_than_a_system_call_takes,
                a_batch_may_be_larger_than_the_socket_buffer,
                short_sends_count_exactly_what_the_kernel_took,
                a_blocked_send_is_idle_and_ends_when_the_peer_reads,
                a_blocked_send_holds_up_neither_input_nor_other_streams,
                blocked_sends_and_receives_take_no_thread_each if target_os = "linux",
                a_pause_does_not_cancel_a_blocked_send,
                a_reset_ends_a_blocked_send,
                a_send_after_a_failure_is_still_answered,
                a_failed_send_leaves_the_input_readable if unix,
                a_send_never_raises_sigpipe if unix,
            }
            seam::send_file needs SendFile {
                the_loops_own_writes_and_sends_keep_their_order,
                a_receiving_stream_is_told_of_room_again_and_again,
                a_wait_for_room_holds_up_no_input_and_ends_on_a_reset,
            }
            seam::splice needs Splice {
                a_busy_stream_is_spliced_whole_and_in_order,
                small_messages_and_bursts_can_take_turns,
                splicing_can_be_stopped_and_started_again,
                a_pause_stops_splicing_and_splice_does_not_resume,
                a_reset_of_a_spliced_stream_is_a_failure_and_not_eof,
                an_urgent_byte_neither_stalls_nor_ends_a_spliced_stream,
                a_stream_is_copied_while_there_is_no_pipe,
                detach_loses_no_spliced_input,
                a_unix_stream_that_may_splice_arrives_whole if unix,
                only_an_attached_stream_takes_splice,
            }
            seam::timeouts {
                a_zero_timeout_never_blocks,
                select_sleeps_until_its_timeout,
                a_short_timeout_is_never_rounded_down_to_zero,
                the_shortest_timeouts_still_end,
                a_timeout_of_any_length_is_taken,
                an_expired_timeout_leaves_the_selector_idle,
                a_signal_neither_fails_select_nor_restarts_its_timeout if unix,
            }
            seam::tokens {
                a_reused_index_sees_nothing_of_its_former_owner,
                an_index_is_in_use_until_detached_has_been_taken,
                another_generation_cannot_touch_a_source,
                every_bit_of_a_token_comes_back,
                an_index_above_the_highest_is_refused,
            }
            seam::wake_ups {
                a_wake_up_before_select_ends_it,
                a_wake_up_during_select_ends_it,
                a_wake_up_after_select_is_kept_for_the_next,
                no_wake_up_is_lost_among_many_threads,
                a_burst_of_wake_ups_neither_blocks_nor_lingers,
                a_waker_outlives_its_selector,
                a_late_wake_up_writes_to_no_reused_descriptor if unix,
            }
            engine::back_pressure {
                a_handler_that_obeys_writability_queues_little_and_sends_all,
                a_thread_that_obeys_writability_is_stopped_and_resumed,
                tiny_writes_count_before_the_loop_has_seen_them,
                an_echo_stops_reading_from_a_peer_that_does_not_read,
                a_blocked_channel_is_idle_after_the_peers_fin_and_sends_all,
                a_peer_that_takes_nothing_is_cut_off_at_the_write_timeout,
                a_paused_child_and_client_hear_nothing_until_resumed,
                a_pause_holds_the_peer_back_and_resuming_finds_all,
                a_pause_in_a_read_stops_the_very_next_one,
                rapid_pauses_from_another_thread_cause_no_gap_or_stall,
            }
            engine::connecting {
                a_refused_connect_fails_with_the_address_and_the_cause,
                a_connect_with_no_answer_fails_at_its_timeout,
                a_connect_with_no_answer_can_be_cancelled,
                every_address_of_a_name_is_tried,
                a_full_unix_backlog_is_never_taken_for_a_connection if unix,
                failed_and_cancelled_connects_leak_no_descriptor if unix,
            }
            engine::descriptors {
                a_channel_closed_by_its_neighbour_leaves_nothing_to_its_heir,
                a_close_reaches_a_silent_peer_and_touches_no_later_channel,
                a_duplicate_of_a_closed_channels_socket_is_not_watched,
                a_child_process_inherits_nothing_of_a_group if unix,
            }
            engine::echoes {
                a_handler_echoes_large_pieces,
                a_handler_echoes_small_pieces,
                a_handler_echoes_when_it_pauses_until_each_flush,
                a_client_gets_back_all_that_it_queued_at_once,
                a_hundred_clients_at_once_each_get_their_own_echo,
                thousands_of_tiny_and_empty_writes_arrive_in_order,
                no_write_or_close_overtakes_a_short_send,
                a_stream_echoes_though_its_reads_are_dropped_all_the_time,
            }
            engine::failures {
                a_reset_ends_the_channel_with_that_error,
                a_reset_of_a_paused_channel_causes_no_spin,
                a_reset_fails_a_blocked_flush,
                what_came_before_a_reset_is_read_after_a_write_has_failed if target_os = "linux",
                a_handlers_error_is_told_once_and_closes_after_the_reply,
                an_abort_resets_the_peer_and_fails_the_flush,
                every_call_on_a_closed_channel_is_answered,
                a_write_to_a_closed_peer_fails_without_sigpipe if unix,
            }
            engine::framing {
                fixed_length_frames_come_back_in_order,
                lines_with_either_end_come_back_in_order,
            }
            engine::half_close {
                by_default_the_peers_fin_closes_the_channel_cleanly,
                a_handler_can_stay_open_and_write_after_the_peers_fin,
                all_bytes_come_before_eof_whether_or_not_it_was_paused,
                reading_goes_on_after_our_output_has_ended,
                our_fin_follows_the_last_byte_of_a_large_reply,
                unread_input_does_not_destroy_the_reply_of_a_close,
                a_close_waits_one_second_for_a_silent_peer,
                a_peer_that_keeps_talking_cannot_hold_a_close_for_good,
            }
            engine::manual_loop {
                a_turn_without_work_sleeps_and_handles_nothing,
                a_turn_with_a_task_does_not_wait,
                a_task_from_another_thread_ends_the_wait,
                a_timer_follows_the_virtual_clock,
            }
            engine::serving {
                the_boss_accepts_and_the_workers_take_turns,
                each_child_has_the_child_options,
                a_connection_that_the_child_handler_refuses_is_closed,
                a_loops_load_follows_its_connections,
                a_full_server_leaves_clients_waiting_until_there_is_room,
                closing_a_server_leaves_its_connections_open,
                a_channel_group_closes_its_members_on_every_loop,
                a_client_that_races_the_close_is_served_or_turned_away,
                accepting_backs_off_without_descriptors_and_resumes_unaided if unix,
            }
            engine::shutdown {
                an_unused_group_runs_until_it_is_stopped,
                an_unused_group_ends_at_once_without_a_quiet_period,
                a_timer_is_cancelled_and_holds_nothing_up,
                the_quiet_period_starts_no_earlier_than_the_call,
                each_task_restarts_the_quiet_period,
                tasks_cannot_put_off_the_timeout,
                stopping_at_once_still_runs_the_queued_tasks,
                a_task_that_races_the_end_either_runs_or_is_refused,
            }
            engine::starvation {
                a_task_that_resubmits_itself_starves_nothing,
                a_timer_that_is_always_due_starves_nothing,
                a_flood_of_tasks_from_other_threads_starves_nothing,
                endless_ping_pong_delays_a_task_or_a_timer_by_a_few_turns,
            }
            engine::tasks {
                every_loop_of_a_group_runs_tasks_on_a_thread_of_its_own,
                a_group_that_fails_to_start_leaves_no_selector_open,
                a_task_always_wakes_a_loop_that_is_falling_asleep,
                tasks_of_many_threads_run_once_and_in_each_threads_order,
                a_handle_that_outlives_its_loop_writes_to_no_reused_descriptor if unix,
            }
            engine::teardown {
                a_listener_closes_and_holds_nothing_up,
                a_group_that_has_ended_takes_no_socket_and_closes_it,
                a_graceful_shutdown_waits_until_the_queued_bytes_are_out,
                a_peer_that_never_reads_is_reset_at_the_timeout,
                nothing_in_flight_outlives_the_group,
                stopping_the_workers_under_a_live_boss_ends_every_connection,
                groups_that_are_stopped_under_load_leak_no_descriptor if unix,
            }
            engine::timers {
                a_timer_never_fires_early,
                an_earlier_timer_from_another_thread_shortens_the_sleep,
                timers_below_a_millisecond_take_few_turns_each,
                a_fixed_rate_does_not_drift,
                a_fixed_rate_catches_up_after_a_long_run,
                a_fixed_delay_counts_from_the_end_of_a_run,
                the_longest_timers_wait_quietly_and_can_be_cancelled,
                thousands_of_periodic_timers_can_be_cancelled_as_they_run,
                signals_neither_hasten_nor_hold_up_a_timer if unix,
            }
        }
    };
}

macro_rules! define_find {
    ($($level:ident :: $topic:ident $(needs $capability:ident)? { $($rule:ident $(if $platform:meta)?,)* })*) => {
        /// The rule called `topic::rule`.
        pub(crate) fn find(name: &str) -> Option<fn(&Subject)> {
            match name.split_once("::")? {
                $($(
                    $(#[cfg($platform)])?
                    (stringify!($topic), stringify!($rule)) => Some(crate::$level::$topic::$rule),
                )*)*
                _ => None,
            }
        }

        /// The capability that the rule called `topic::rule` tests, if it tests one.
        pub(crate) fn capability_of(name: &str) -> Option<Capability> {
            let needs: &[(&str, Capability)] =
                &[$($((stringify!($topic), Capability::$capability),)?)*];
            let (topic, _) = name.split_once("::")?;
            needs.iter().find(|(it, _)| *it == topic).map(|(_, it)| *it)
        }
    };
}

__catalogue!(define_find);
