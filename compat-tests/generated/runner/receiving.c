/*
 * The step "receive", which is a client's wait for its reply, an event loop or a server. Its options:
 *   by=umad      reads with umad_recv, and not with mad_receive_via
 *   poll=yes     waits in poll, and then reads with no timeout
 *   long=read    after ENOSPC, reads the message with umad_recv and a larger buffer
 *   until=WHAT   goes on until the last send's "reply" or notice, the last peer's "request", or a
 *                failure ("quiet"). Without it, one message is read.
 */
#include "runner.h"

#include <infiniband/mad.h>
#include <infiniband/umad.h>
#include <poll.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

/* A loop that has read this many messages has read one of them again and again. */
enum { MOST_MESSAGES = 200 };

/* Returns the length of the message, or -1. */
static int read_message(const char *line, void *umad, int timeout)
{
	int length = MAD_BYTES;
	if (option_is(line, "by", "umad") ? umad_recv(descriptor_of_port(), umad, &length, timeout) >= 0 :
					    !!(port ? mad_receive_via(umad, timeout, port) : mad_receive(umad, timeout)))
		return MAD_BYTES;
	if (errno != ENOSPC || !option_is(line, "long", "read"))
		return -1;
	length = LONG_BYTES;
	return umad_recv(descriptor_of_port(), umad, &length, timeout) < 0 ? -1 : length;
}

static void tick_off(struct awaited *awaited, uint8_t *mad)
{
	if (mad[1] == awaited->mgmt_class && (uint32_t)mad_get_field64(mad, 0, IB_MAD_TRID_F) == awaited->tid)
		awaited->is_pending = false;
}

static void handle(void *umad, int length)
{
	uint8_t *mad = umad_get_mad(umad);
	tick_off(&state->reply, mad);
	tick_off(&state->request, mad);
	if (umad_status(umad)) {
		const char *kind;
		int step = step_of_notice(mad, &kind);
		note("got notice %d %s", step, kind);
		return;
	}
	bool is_request = mad[1] == SERVER_CLASS;
	/* The digest leaves out the TID, which each library draws for itself. */
	note("got %s %d %08x", is_request ? "request" : "reply", mad[STAMP_OFFSET], digest(mad, 8) + digest(mad + 16, length - 16));
	if (is_request && length == MAD_BYTES && (port ? mad_respond_via(umad, NULL, 0, port) : mad_respond(umad, NULL, 0)) < 0)
		note("response-failed %d", mad[STAMP_OFFSET]);
}

struct result receive(const char *line)
{
	struct awaited *awaited = option_is(line, "until", "reply") ? &state->reply : option_is(line, "until", "request") ? &state->request : NULL;
	int timeout = number_option(line, "timeout", 1000);
	for (int count = 0; !awaited || awaited->is_pending; count++) {
		uint64_t umad[(64 + LONG_BYTES) / 8 + 1] = { 0 };
		if (count == MOST_MESSAGES)
			give_up("spins");
		if (option(line, "poll")) {
			int ready = poll(&(struct pollfd){ descriptor_of_port(), POLLIN, 0 }, 1, timeout);
			if (ready <= 0)
				return errno = ready ? errno : ETIMEDOUT, (struct result){ false, 0, 0 };
		}
		note("receiving %s", is_readable(descriptor_of_port()) ? "readable" : "empty");
		int length = read_message(line, umad, option(line, "poll") ? -1 : timeout);
		note("received");
		if (length < 0)
			return (struct result){ false, 0, 0 };
		handle(umad, length);
		if (!option(line, "until"))
			break;
	}
	return (struct result){ true, 0, 0 };
}
