/*
 * What Linux's user_mad.c and mad.c do behind a umad descriptor: agents, the upper half of a TID,
 * the matching of replies, the duplicate check, and timeout notices. The state is in shared memory,
 * since a parent and its children share a descriptor.
 */
#include "runner.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <rdma/ib_user_mad.h>
#include <stdarg.h>
#include <sys/ioctl.h>

#include "sysfs.h"

enum { MOST_DESCRIPTORS = 64, MOST_FILES = 32, MOST_AGENTS = 32, MOST_SLOTS = 1024, NOTICE_BYTES = 24 };
typedef struct ib_user_mad_hdr header;

struct slot {
	/* A send is PENDING until its reply or its timeout. A packet for the program is TRAVELLING, and then QUEUED. */
	enum { PENDING, TRAVELLING, QUEUED, READ, DROPPED } place;
	nanos due;
	int order, read_in, timeout_ms, retries;
	bool is_bounce;
	struct message message;
};

static struct {
	/* ibsim has no timers, no matching of replies and no duplicate check. */
	bool is_simulator;
	bool has_no_notices, notices_an_eighth_late;
	nanos notice_delay;
	int files_opened, slots_used, last_order;
	struct agent {
		bool is_used, has_rmpp;
		int mgmt_class;
	} agents[MOST_FILES][MOST_AGENTS];
	struct slot slots[MOST_SLOTS];
} *kernel;

/* For each descriptor of this process, the number of its open file, or 0. */
static int files[MOST_DESCRIPTORS];

#define EACH_SLOT(each) for (struct slot *each = kernel->slots; each < kernel->slots + kernel->slots_used; each++)

void start_kernel(void)
{
	kernel = kernel ?: shared_memory(sizeof *kernel);
	memset(kernel, 0, (char *)kernel->slots - (char *)kernel);
}

void configure_kernel(const char *line)
{
	kernel->is_simulator = option_is(line, "notices", "ibsim");
	kernel->has_no_notices = kernel->is_simulator || option_is(line, "notices", "missing");
	kernel->notices_an_eighth_late = option_is(line, "notices", "eighth");
	kernel->notice_delay = number_option(line, "notices", 2) * MILLISECOND;
}

static int failure(int cause) { return errno = cause, -1; }
static bool is_response(const uint8_t *mad) { return mad[3] & 0x80 || mad[3] == 7 || (mad[1] == 5 && mad[23] & 1); }
static bool is_kind(const struct message *message, const char *kind) { return !strcmp(message->kind, kind); }
bool is_device(int descriptor) { return descriptor >= 0 && descriptor < MOST_DESCRIPTORS && files[descriptor]; }
bool takes_long_messages(const struct message *sent) { return !kernel->is_simulator && kernel->agents[sent->file][sent->agent].has_rmpp; }

int open_descriptors(void)
{
	int count = 0;
	for (int descriptor = 0; descriptor < MOST_DESCRIPTORS; descriptor++)
		count += is_device(descriptor);
	return count;
}

static struct slot *add_slot(struct slot slot)
{
	if (kernel->slots_used == MOST_SLOTS)
		give_up("floods");
	kernel->slots[kernel->slots_used] = slot;
	return &kernel->slots[kernel->slots_used++];
}

static struct slot *pending_send(const struct message *like)
{
	EACH_SLOT(slot)
		if (slot->place == PENDING && slot->message.file == like->file && slot->message.mad[1] == like->mad[1] &&
		    !memcmp(slot->message.mad + 8, like->mad + 8, 8))
			return slot;
	return NULL;
}

static void note_message(const char *event, const struct slot *slot)
{
	const struct message *message = &slot->message;
	note("%s %s %d %d %d %d %lld", event, message->kind, message->step, message->exchange, message->try, message->length,
	     (long long)(slot->due / MICROSECOND));
}

static void enqueue(struct slot *slot)
{
	slot->place = QUEUED;
	slot->order = ++kernel->last_order;
	note_message("queued", slot);
}

static void start_timer(struct slot *send, nanos from)
{
	nanos timeout = send->timeout_ms * MILLISECOND;
	bool never_ends = timeout < 0 || kernel->is_simulator;
	if (!send->is_bounce)
		send->due = never_ends ? NEVER : from + timeout + (kernel->notices_an_eighth_late ? timeout / 8 : kernel->notice_delay);
}

static void time_out(struct slot *send)
{
	if (send->retries > 0 && !send->is_bounce) {
		send->retries--;
		start_timer(send, send->due);
		transmit(&send->message);
	} else if (kernel->has_no_notices && !send->is_bounce) {
		send->place = DROPPED;
	} else {
		send->message.kind = is_kind(&send->message, "response") ? "response-notice" : "notice";
		send->message.length = kernel->is_simulator ? MAD_BYTES : NOTICE_BYTES;
		enqueue(send);
	}
}

static void arrive(struct slot *packet)
{
	struct slot *send = is_kind(&packet->message, "reply") ? pending_send(&packet->message) : NULL;
	if (send)
		send->place = DROPPED;
	if (send || kernel->is_simulator || is_kind(&packet->message, "request"))
		enqueue(packet);
	else
		packet->place = DROPPED;
}

/* Lets everything happen that is due, and returns the time of the next event. */
nanos next_kernel_event(void)
{
	for (;;) {
		struct slot *first = NULL;
		EACH_SLOT(slot)
			if ((slot->place == PENDING || slot->place == TRAVELLING) && (!first || slot->due < first->due))
				first = slot;
		if (!first || first->due > now())
			return first ? first->due : NEVER;
		(first->place == PENDING ? time_out : arrive)(first);
	}
}

static struct slot *first_queued(int descriptor)
{
	struct slot *first = NULL;
	next_kernel_event();
	EACH_SLOT(slot)
		if (slot->place == QUEUED && slot->message.file == files[descriptor] && (!first || slot->order < first->order))
			first = slot;
	return first;
}

bool is_readable(int descriptor) { return is_device(descriptor) && first_queued(descriptor); }

void deliver(const struct message *message, nanos delay) { add_slot((struct slot){ TRAVELLING, now() + delay, .message = *message }); }

void deliver_to_server(struct message *request, nanos delay)
{
	request->file = files[descriptor_of_port()];
	while (kernel->agents[request->file][request->agent].mgmt_class != SERVER_CLASS)
		request->agent++;
	if (!takes_long_messages(request))
		request->length = MAD_BYTES;
	deliver(request, delay);
}

/* Has the notice of a send come after this delay, unless its timer ends first. */
void bounce(const struct message *sent, nanos delay)
{
	EACH_SLOT(send)
		if (&send->message == sent && send->place == PENDING && now() + delay < send->due) {
			send->is_bounce = true;
			send->due = now() + delay;
		}
}

/* A notice that the program gets is one that the kernel gave, or it stands in for a packet that has just been read. */
static int likelihood_as_notice(const struct slot *slot)
{
	return slot->order + (strstr(slot->message.kind, "notice") || slot->read_in == current.number ? MOST_SLOTS : 0);
}

/* A notice has no data to stamp, so its class and the low half of its TID tell which step it is about. */
int step_of_notice(const uint8_t *mad, const char **kind)
{
	struct slot *last = NULL;
	EACH_SLOT(slot)
		if (slot->place == READ && slot->message.mad[1] == mad[1] && !memcmp(slot->message.mad + 12, mad + 12, 4) &&
		    (!last || likelihood_as_notice(slot) > likelihood_as_notice(last)))
			last = slot;
	*kind = last ? last->message.kind : "nothing";
	return last ? last->message.step : 0;
}

static ssize_t read_device(int descriptor, uint8_t *buffer, size_t size)
{
	struct slot *slot = first_queued(descriptor);
	if (size < sizeof(header))
		return failure(EINVAL);
	if (!slot)
		return failure(EAGAIN);
	const struct message *message = &slot->message;
	size_t whole = sizeof(header) + message->length, first = message->length < MAD_BYTES ? message->length : MAD_BYTES;
	if (size < sizeof(header) + first)
		return failure(EINVAL);
	header head = { .id = message->agent, .status = strstr(message->kind, "notice") ? ETIMEDOUT : 0, .timeout_ms = slot->timeout_ms,
			.length = whole, .qpn = htonl(message->qp), .lid = htons(message->lid) };
	memcpy(buffer, &head, sizeof head);
	memcpy(buffer + sizeof head, message->mad, first);
	if (size < whole)
		return note_message("too-long", slot), failure(ENOSPC);
	memset(buffer + sizeof head + first, message->step, message->length - first);
	slot->place = READ;
	slot->read_in = current.number;
	note_message("read", slot);
	return whole;
}

static ssize_t write_device(int descriptor, const uint8_t *buffer, size_t size)
{
	header head;
	if (size < sizeof head + 36 || size > sizeof head + MAD_BYTES)
		return failure(EINVAL);
	memcpy(&head, buffer, sizeof head);
	if (head.id >= MOST_AGENTS || !kernel->agents[files[descriptor]][head.id].is_used)
		return failure(head.id >= MOST_AGENTS ? EINVAL : EIO);
	struct message sent = { .file = files[descriptor], .agent = head.id, .lid = ntohs(head.lid), .qp = ntohl(head.qpn), .length = MAD_BYTES };
	memcpy(sent.mad, buffer + sizeof head, size - sizeof head);
	sent.kind = is_response(sent.mad) ? "response" : "request";
	if (!is_response(sent.mad))
		memcpy(sent.mad + 8, (uint8_t[]){ 0, 0, sent.file, sent.agent }, 4);
	next_kernel_event();
	const struct slot *twin = kernel->is_simulator ? NULL : pending_send(&sent);
	if (twin)
		return note("refused %d", twin->message.step), failure(EINVAL);
	bool is_kept = head.timeout_ms || kernel->is_simulator;
	struct slot *send = add_slot((struct slot){ is_kept ? PENDING : DROPPED, .timeout_ms = head.timeout_ms, .retries = head.retries, .message = sent });
	start_timer(send, now());
	transmit(&send->message);
	return size;
}

ssize_t read(int descriptor, void *buffer, size_t size)
{
	if (!is_device(descriptor))
		return REAL(read)(descriptor, buffer, size);
	system_call();
	ssize_t result = read_device(descriptor, buffer, size);
	return signal_point(), result;
}

ssize_t write(int descriptor, const void *buffer, size_t size)
{
	if (!is_device(descriptor))
		return REAL(write)(descriptor, buffer, size);
	system_call();
	ssize_t result = write_device(descriptor, buffer, size);
	return signal_point(), result;
}

static int add_agent(struct agent *agents, uint32_t *id, int mgmt_class, bool has_rmpp)
{
	for (*id = 0; *id < MOST_AGENTS; ++*id)
		if (!agents[*id].is_used)
			return agents[*id] = (struct agent){ true, has_rmpp, mgmt_class }, 0;
	return failure(ENOMEM);
}

static int remove_agent(int file, int id)
{
	kernel->agents[file][id] = (struct agent){ 0 };
	EACH_SLOT(slot)
		if (slot->place == PENDING && slot->message.file == file && slot->message.agent == id)
			slot->place = DROPPED;
	return 0;
}

int ioctl(int descriptor, unsigned long request, ...)
{
	va_list arguments;
	va_start(arguments, request);
	void *argument = va_arg(arguments, void *);
	va_end(arguments);
	if (!is_device(descriptor))
		return REAL(ioctl)(descriptor, request, argument);
	struct agent *agents = kernel->agents[files[descriptor]];
	struct ib_user_mad_reg_req *old = argument;
	struct ib_user_mad_reg_req2 *new = argument;
	switch (request) {
	case IB_USER_MAD_ENABLE_PKEY:
		return 0;
	case IB_USER_MAD_REGISTER_AGENT:
		return add_agent(agents, &old->id, old->mgmt_class, old->rmpp_version);
	case IB_USER_MAD_REGISTER_AGENT2:
		return add_agent(agents, &new->id, new->mgmt_class, new->rmpp_version && !(new->flags & IB_USER_MAD_USER_RMPP));
	case IB_USER_MAD_UNREGISTER_AGENT:
		return remove_agent(files[descriptor], *(uint32_t *)argument);
	}
	return failure(ENOTTY);
}

int open_umad_device(void)
{
	int descriptor = openat(AT_FDCWD, "/dev/null", O_RDWR);
	if (descriptor < 0 || descriptor >= MOST_DESCRIPTORS || ++kernel->files_opened == MOST_FILES)
		abort();
	files[descriptor] = kernel->files_opened;
	return descriptor;
}

int close(int descriptor)
{
	if (is_device(descriptor))
		files[descriptor] = 0;
	return REAL(close)(descriptor);
}
