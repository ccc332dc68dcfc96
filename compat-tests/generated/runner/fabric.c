/*
 * The peers. What becomes of a request depends only on its step, on which exchange of that step it
 * belongs to, and on how often it was sent before, so both libraries meet the same fabric.
 *
 * A step's option "fates" has one list for each exchange, separated by "/", with one fate for each
 * try, separated by ",". The last fate of a list also holds for later tries, and an exchange with no
 * list is answered. A fate may end in ":" and a delay in milliseconds.
 */
#include "runner.h"

#include <arpa/inet.h>

enum { MOST_EXCHANGES = 256, DATA_OFFSET = 40, STATUS_BUSY = 1, STATUS_REDIRECT = 2, STATUS_UNSUPPORTED = 0x0c };
enum { METHOD_GET = 1, METHOD_SET = 2, METHOD_SEND = 3, METHOD_TRAP = 5, METHOD_TRAP_REPRESS = 7 };
/* The last byte of an SMP's data. A reply has a digest of its request's header there. */
enum { ECHO_OFFSET = 127 };
enum { REDIRECT_LID_OFFSET = 64 + 28, REDIRECT_QP_OFFSET = 64 + 32, REDIRECT_DISTANCE = 16 };
#define ROUND_TRIP (100 * MICROSECOND)

static struct exchange {
	int step, number, tries, lid;
	uint8_t mgmt_class, attribute[2];
} exchanges[MOST_EXCHANGES];
static int exchange_count;

static void number_the_try(struct message *sent)
{
	struct exchange wanted = { sent->step, 0, 0, sent->lid, sent->mad[1], { sent->mad[16], sent->mad[17] } }, *known;
	for (known = exchanges; known < exchanges + exchange_count; known++) {
		if (known->step != wanted.step)
			continue;
		if (known->lid == wanted.lid && known->mgmt_class == wanted.mgmt_class && !memcmp(known->attribute, wanted.attribute, 2))
			break;
		wanted.number++;
	}
	if (known == exchanges + MOST_EXCHANGES)
		give_up("floods");
	if (known == exchanges + exchange_count)
		exchanges[exchange_count++] = wanted;
	sent->exchange = known->number;
	sent->try = known->tries++;
}

static const char *fate_of(const struct message *sent)
{
	const char *fate = option(current.line, "fates") ?: "ok";
	for (int exchange = 0; exchange < sent->exchange; exchange++) {
		fate += strcspn(fate, "/ ");
		if (*fate++ != '/')
			return "ok";
	}
	for (int try = 0; try < sent->try && fate[strcspn(fate, ",/ ")] == ','; try++)
		fate += strcspn(fate, ",") + 1;
	return fate;
}

static void fill_data(struct message *message)
{
	memset(message->mad + 24, 0, DATA_OFFSET - 4 - 24);
	memset(message->mad + DATA_OFFSET, message->step, MAD_BYTES - DATA_OFFSET);
}

/* Gives a message the header of a first RMPP segment, as the kernel leaves it on one that it has put together. */
static void make_long(struct message *message)
{
	message->length = LONG_BYTES;
	memcpy(message->mad + 24, (uint8_t[]){ 1, 1, 3, 0, 0, 0, 0, 1, 0, 0, LONG_BYTES >> 8, LONG_BYTES & 0xff }, 12);
}

static struct message reply_to(const struct message *sent, int status)
{
	struct message reply = *sent;
	uint8_t *mad = reply.mad;
	reply.kind = "reply";
	fill_data(&reply);
	mad[ECHO_OFFSET] = digest(sent->mad, 4) + digest(sent->mad + 16, 8) + sent->lid;
	mad[3] = mad[3] == METHOD_TRAP ? METHOD_TRAP_REPRESS : (mad[3] == METHOD_SET ? METHOD_GET : mad[3]) | 0x80;
	mad[4] = mad[1] == 0x81 ? 0x80 : 0;
	mad[5] = status;
	if (status == STATUS_REDIRECT) {
		memcpy(mad + REDIRECT_LID_OFFSET, &(uint16_t){ htons(sent->lid + REDIRECT_DISTANCE) }, 2);
		memcpy(mad + REDIRECT_QP_OFFSET, &(uint32_t){ htonl(1) }, 4);
	}
	return reply;
}

void transmit(struct message *sent)
{
	sent->step = sent->step ?: current.number;
	if (!strcmp(sent->kind, "response")) {
		note("responded %d", sent->mad[STAMP_OFFSET]);
		return;
	}
	number_the_try(sent);
	const char *fate = fate_of(sent), *after_name = fate + strcspn(fate, ":,/ ");
	nanos delay = *after_name == ':' ? atof(after_name + 1) * MILLISECOND : ROUND_TRIP;
	uint32_t tid;
	memcpy(&tid, sent->mad + 12, sizeof tid);
	note("sent %d %d class=%#x method=%#x attribute=%#x lid=%d hops=%d fate=%.*s tid=%#x", sent->exchange, sent->try, sent->mad[1], sent->mad[3],
	     sent->mad[16] << 8 | sent->mad[17], sent->lid, sent->mad[7], (int)strcspn(fate, ",/ "), fate, ntohl(tid));

	if (starts_with(fate, "lost") || sent->mad[3] == METHOD_SEND)
		return;
	if (starts_with(fate, "bounce")) {
		bounce(sent, delay);
		return;
	}
	int status = starts_with(fate, "busy") ? STATUS_BUSY : starts_with(fate, "error") ? STATUS_UNSUPPORTED : 0;
	struct message reply = reply_to(sent, starts_with(fate, "redirect") && sent->qp ? STATUS_REDIRECT : status);
	if (starts_with(fate, "long") && takes_long_messages(sent))
		make_long(&reply);
	if (starts_with(fate, "twice"))
		deliver(&reply, ROUND_TRIP);
	deliver(&reply, delay);
}

/* Has a peer send a Get to the program's server. */
void schedule_request(const char *line)
{
	struct message request = { "request", current.number, .lid = 7, .qp = 1, .length = MAD_BYTES,
				   .mad = { 1, SERVER_CLASS, 1, METHOD_GET, [8] = 0x77, [15] = current.number, [17] = 0x10, [38] = SERVER_OUI >> 8, SERVER_OUI & 0xff } };
	fill_data(&request);
	if (option_is(line, "size", "long"))
		make_long(&request);
	deliver_to_server(&request, number_option(line, "after", 0) * MILLISECOND);
	state->request = (struct awaited){ true, SERVER_CLASS, current.number };
}
