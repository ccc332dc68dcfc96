#define _GNU_SOURCE
#include "fake_umad.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

enum { MAX_PORTS = 16, MAX_AGENTS = 32, BUCKETS = 4096, MAD = 256, OPENIB_OUI = 0x1405 };
#define NEVER INT64_MAX

struct agent {
	bool used, kernel_rmpp;
	int class;
	uint32_t oui, tid_prefix;
	uint8_t methods[16];
};

/* A packet on its way, or a send that waits for its reply. */
struct message {
	TAILQ_ENTRY(message) in_time;
	LIST_ENTRY(message) in_bucket;
	int64_t due;
	bool is_checked;
	ib_mad_addr_t addr;
	int agent, status, length;
	uint8_t mad[];
};
TAILQ_HEAD(timeline, message);

static struct port {
	int fd, lid;
	bool removed;
	int64_t armed;
	struct agent agents[MAX_AGENTS];
	struct timeline arriving, waiting, readable;
	LIST_HEAD(, message) buckets[BUCKETS];
} *ports[MAX_PORTS];

struct fake_settings fake;
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

static void unlock(pthread_mutex_t **held) { pthread_mutex_unlock(*held); }
#define LOCKED __attribute__((cleanup(unlock))) pthread_mutex_t *held = (pthread_mutex_lock(&lock), &lock)

static int64_t now_us(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

static int fail(int cause, int result)
{
	errno = cause;
	return -result;
}

__attribute__((format(printf, 1, 2))) static void record(const char *format, ...)
{
	char call[200];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(call, sizeof call, format, arguments);
	va_end(arguments);
	if (fake.on_call)
		fake.on_call(call);
}

static struct port *find_port(int fd)
{
	for (int i = 0; i < MAX_PORTS; i++)
		if (ports[i] && ports[i]->fd == fd)
			return ports[i];
	return NULL;
}

static bool is_response(const uint8_t *mad) { return mad[3] & 0x80 || mad[3] == 7 || (mad[1] == 5 && mad[23] & 1); }
static bool is_vendor2(int class) { return class >= 0x30 && class <= 0x4f; }
static bool has_rmpp(int class) { return class == 3 || class == 6 || is_vendor2(class); }
static bool is_rmpp(const uint8_t *mad) { return has_rmpp(mad[1]) && mad[26] & 1; }
static uint32_t word(const uint8_t *at) { return (uint32_t)at[0] << 24 | at[1] << 16 | at[2] << 8 | at[3]; }

static struct message *new_message(const ib_mad_addr_t *addr, int agent, const void *mad, int length, int64_t due)
{
	struct message *message = calloc(1, sizeof *message + (length < MAD ? MAD : length));
	*message = (struct message){ .due = due, .addr = *addr, .agent = agent, .length = length };
	memcpy(message->mad, mad, length);
	return message;
}

static void schedule(struct timeline *line, struct message *message)
{
	struct message *before = TAILQ_LAST(line, timeline);
	while (before && before->due > message->due)
		before = TAILQ_PREV(before, timeline, in_time);
	if (before)
		TAILQ_INSERT_AFTER(line, before, message, in_time);
	else
		TAILQ_INSERT_HEAD(line, message, in_time);
}

static struct message *find_waiting(struct port *port, const uint8_t *mad)
{
	struct message *send;
	LIST_FOREACH(send, &port->buckets[word(mad + 12) % BUCKETS], in_bucket)
		if (send->mad[1] == mad[1] && !memcmp(send->mad + 8, mad + 8, 8))
			return send;
	return NULL;
}

static struct message *end_waiting(struct port *port, struct message *send)
{
	if (send) {
		TAILQ_REMOVE(&port->waiting, send, in_time);
		LIST_REMOVE(send, in_bucket);
	}
	return send;
}

static void give_notice(struct port *port, struct message *send)
{
	end_waiting(port, send);
	send->status = ETIMEDOUT;
	send->length = 24;
	TAILQ_INSERT_TAIL(&port->readable, send, in_time);
}

static bool is_accepted(struct port *port, struct message *packet)
{
	if (!packet->is_checked || !is_response(packet->mad))
		return true;
	struct message *send = end_waiting(port, find_waiting(port, packet->mad));
	bool matched = send;
	free(send);
	return matched || fake.unfiltered || (is_rmpp(packet->mad) && !port->agents[packet->agent].kernel_rmpp);
}

static int64_t first_due(struct timeline *line) { return TAILQ_EMPTY(line) ? NEVER : TAILQ_FIRST(line)->due; }

/* Lets everything happen that is due, and has the descriptor turn readable when the next thing is. */
static void advance(struct port *port)
{
	int64_t now = now_us(), arrival, timeout;
	while (arrival = first_due(&port->arriving), timeout = first_due(&port->waiting), arrival <= now || timeout <= now) {
		struct message *packet = TAILQ_FIRST(&port->arriving);
		if (timeout < arrival) {
			struct message *send = TAILQ_FIRST(&port->waiting);
			if (fake.notice_delay_ms >= 0)
				give_notice(port, send);
			else
				free(end_waiting(port, send));
			continue;
		}
		TAILQ_REMOVE(&port->arriving, packet, in_time);
		if (is_accepted(port, packet))
			TAILQ_INSERT_TAIL(&port->readable, packet, in_time);
		else
			free(packet);
	}
	int64_t next = port->removed || !TAILQ_EMPTY(&port->readable) ? 1 : arrival < timeout ? arrival : timeout;
	if (next != port->armed) {
		struct itimerspec timer = { 0 };
		if (next != NEVER)
			timer.it_value = (struct timespec){ next / 1000000, next % 1000000 * 1000 };
		timerfd_settime(port->fd, TFD_TIMER_ABSTIME, &timer, NULL);
		port->armed = next;
	}
}

static void arrive(int fd, const ib_mad_addr_t *from, int agent, const void *mad, int length, int delay_us, bool checked)
{
	LOCKED;
	struct port *port = find_port(fd);
	struct message *packet = new_message(from, agent, mad, length, now_us() + delay_us);
	packet->addr.qkey = 0;
	packet->is_checked = checked;
	schedule(&port->arriving, packet);
	advance(port);
}

void fake_inject(int port, const ib_mad_addr_t *from, const void *mad, int length, int delay_us)
{
	arrive(port, from, 0, mad, length, delay_us, false);
}

void fake_reply(const struct fake_packet *request, const void *mad, int length, int delay_us)
{
	arrive(request->port, &request->addr, request->agent, mad, length, delay_us, true);
}

void fake_response(const struct fake_packet *request, uint8_t mad[256], int status)
{
	memcpy(mad, request->mad, MAD);
	mad[3] = mad[3] == 2 ? 0x81 : mad[3] | 0x80;
	mad[4] = status >> 8 | (mad[1] == 0x81 ? 0x80 : 0);
	mad[5] = status;
}

void fake_answer(const struct fake_packet *request, int status, int delay_us)
{
	uint8_t mad[MAD];
	fake_response(request, mad, status);
	fake_reply(request, mad, MAD, delay_us);
}

void fake_bounce(const struct fake_packet *request)
{
	LOCKED;
	struct port *port = find_port(request->port);
	struct message *send = find_waiting(port, request->mad);
	if (send)
		give_notice(port, send);
	advance(port);
}

void fake_remove_device(int fd)
{
	LOCKED;
	find_port(fd)->removed = true;
	advance(find_port(fd));
}

int fake_open_ports(void)
{
	LOCKED;
	int open = 0;
	for (int i = 0; i < MAX_PORTS; i++)
		open += ports[i] != NULL;
	return open;
}

static bool takes(const struct agent *agent, const uint8_t *mad)
{
	if (is_response(mad))
		return agent->used && agent->tid_prefix == word(mad + 8);
	return agent->used && agent->class == mad[1] && agent->methods[mad[3] / 8] >> mad[3] % 8 & 1 &&
	       (!is_vendor2(mad[1]) || agent->oui == (word(mad + 36) & 0xffffff));
}

/* Passes a packet to the device with its destination's address, if that one is open. */
static bool pass_to_device(const struct port *from, const struct fake_packet *sent)
{
	bool exists = false;
	ib_mad_addr_t source = sent->addr;
	source.lid = htons(from->lid);
	source.gid[15] = source.grh_present ? from->lid : 0;
	for (int i = 0; i < MAX_PORTS; i++) {
		if (!ports[i] || ports[i]->lid != (sent->addr.grh_present ? sent->addr.gid[15] : ntohs(sent->addr.lid)))
			continue;
		exists = true;
		for (int agent = 0; agent < MAX_AGENTS; agent++)
			if (takes(&ports[i]->agents[agent], sent->mad)) {
				arrive(ports[i]->fd, &source, agent, sent->mad, sent->length, 0, true);
				return true;
			}
	}
	if (exists && (sent->mad[3] == 1 || sent->mad[3] == 2))
		fake_answer(sent, 0x0c, 0);
	return exists;
}

int umad_send(int fd, int agent_id, void *umad, int length, int timeout_ms, int retries)
{
	LOCKED;
	ib_user_mad_t *head = umad;
	head->agent_id = agent_id;
	head->timeout_ms = timeout_ms;
	head->retries = retries;
	struct port *port = find_port(fd);
	if (fake.send_errno || !port || agent_id < 0 || agent_id >= MAX_AGENTS)
		return fail(fake.send_errno ?: port ? EINVAL : EBADF, EIO);
	const struct agent *agent = &port->agents[agent_id];
	if (!agent->used || port->removed)
		return fail(EIO, EIO);

	ib_mad_addr_t to = { 0 };
	memcpy(&to, &head->addr, umad_size() - 20);
	struct message *send = new_message(&to, agent_id, umad_get_mad(umad), length, NEVER);
	if (!is_response(send->mad))
		memcpy(send->mad + 8, &(uint32_t){ htonl(agent->tid_prefix) }, 4);
	if (agent->kernel_rmpp && is_rmpp(send->mad) && send->mad[25] <= 1)
		memcpy(send->mad + 24, (uint8_t[12]){ 1, 1, length > MAD ? 3 : 7, [7] = 1 }, 12);
	advance(port);
	bool is_exempt = fake.unfiltered || (is_rmpp(send->mad) && !agent->kernel_rmpp);
	if ((length > MAD && !agent->kernel_rmpp) || (!is_exempt && find_waiting(port, send->mad))) {
		free(send);
		return fail(EINVAL, EIO);
	}
	if (timeout_ms) {
		int64_t wait_ms = (int64_t)timeout_ms + (fake.notice_delay_ms > 0 ? fake.notice_delay_ms : 0);
		struct message *waiting = new_message(&to, agent_id, send->mad, 24, timeout_ms < 0 ? NEVER : now_us() + wait_ms * 1000);
		schedule(&port->waiting, waiting);
		LIST_INSERT_HEAD(&port->buckets[word(send->mad + 12) % BUCKETS], waiting, in_bucket);
	}
	struct fake_packet sent = { fd, agent_id, timeout_ms, retries, to, length, send->mad };
	if ((!fake.tap || fake.tap(&sent)) && !pass_to_device(port, &sent) && fake.fabric)
		fake.fabric(&sent);
	free(send);
	advance(port);
	errno = 0;
	return 0;
}

static int read_message(int fd, ib_user_mad_t *head, int *length)
{
	LOCKED;
	struct port *port = find_port(fd);
	if (!port || port->removed)
		return fail(EIO, EIO);
	advance(port);
	struct message *message = TAILQ_FIRST(&port->readable);
	if (!message)
		return fail(EAGAIN, EAGAIN);
	ib_user_mad_t filled = { message->agent, message->status, 0, 0, umad_size() + message->length, message->addr };
	memcpy(head, &filled, umad_size());
	bool fits = message->length <= *length;
	memcpy(umad_get_mad(head), message->mad, fits ? message->length : MAD);
	*length = message->length;
	if (!fits)
		return fail(ENOSPC, ENOSPC);
	TAILQ_REMOVE(&port->readable, message, in_time);
	free(message);
	advance(port);
	errno = 0;
	return filled.agent_id;
}

int umad_recv(int fd, void *umad, int *length, int timeout_ms)
{
	int64_t deadline = now_us() + timeout_ms * 1000LL;
	__atomic_add_fetch(&fake.reads, 1, __ATOMIC_RELAXED);
	for (;;) {
		int result = read_message(fd, umad, length);
		if (result != -EAGAIN)
			return result;
		if (!timeout_ms) {
			*length = -64;
			return result;
		}
		int64_t left = deadline - now_us();
		struct timespec wait = { left / 1000000, left % 1000000 * 1000 };
		if (timeout_ms > 0 && left <= 0)
			return fail(ETIMEDOUT, ETIMEDOUT);
		if (ppoll(&(struct pollfd){ fd, POLLIN, 0 }, 1, timeout_ms < 0 ? NULL : &wait, NULL) < 0)
			return fail(EINTR, EIO);
	}
}

static int add_agent(int fd, int class, uint8_t rmpp_version, uint32_t oui, const long *methods)
{
	static uint32_t last_prefix = 0x100;
	LOCKED;
	struct port *port = find_port(fd);
	struct agent added = { true, rmpp_version, class, oui, ++last_prefix, { 0 } };
	if (methods)
		memcpy(added.methods, methods, sizeof added.methods);
	if (fake.register_errno || !port || rmpp_version > has_rmpp(class))
		return fail(fake.register_errno ?: EINVAL, EPERM);
	for (int id = 0; id < MAX_AGENTS; id++)
		if (!port->agents[id].used) {
			port->agents[id] = added;
			return id;
		}
	return fail(ENOMEM, EPERM);
}

int umad_register(int fd, int class, int version, uint8_t rmpp_version, long methods[16 / sizeof(long)])
{
	record("register class %#x version %d rmpp %d methods %lx", class, version, rmpp_version, methods ? methods[0] ^ methods[1] << 1 : 0);
	return add_agent(fd, class, rmpp_version, OPENIB_OUI, methods);
}

int umad_register_oui(int fd, int class, uint8_t rmpp_version, uint8_t oui[3], long methods[16 / sizeof(long)])
{
	uint32_t number = oui[0] << 16 | oui[1] << 8 | oui[2];
	record("register class %#x oui %#x rmpp %d methods %lx", class, number, rmpp_version, methods ? methods[0] ^ methods[1] << 1 : 0);
	return add_agent(fd, class, rmpp_version, number, methods);
}

int umad_unregister(int fd, int agent)
{
	LOCKED;
	struct port *port = find_port(fd);
	port->agents[agent].used = false;
	for (struct message *next, *send = TAILQ_FIRST(&port->waiting); send; send = next) {
		next = TAILQ_NEXT(send, in_time);
		if (send->agent == agent)
			free(end_waiting(port, send));
	}
	return 0;
}

/* The device's LID, or 0 if there is no such port. */
static int lid_of(const char *name, int number)
{
	if (number < 0 || number > 1 || fake.layout == NO_DEVICE)
		return 0;
	return !name || !strcmp(name, "rxe0") || !strcmp(name, "smi0") ? 1 : !strcmp(name, "rxe1") ? 2 : 0;
}

int umad_open_port(const char *name, int number)
{
	LOCKED;
	record("open %s:%d", name ?: "(null)", number);
	if (fake.open_errno)
		return fail(fake.open_errno, EIO);
	for (int i = 0; i < MAX_PORTS && lid_of(name, number); i++)
		if (!ports[i]) {
			struct port *port = ports[i] = calloc(1, sizeof *port);
			TAILQ_INIT(&port->arriving);
			TAILQ_INIT(&port->waiting);
			TAILQ_INIT(&port->readable);
			port->lid = lid_of(name, number);
			return port->fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK);
		}
	return -ENODEV;
}

int umad_open_smi_port(const char *name, int number) { return umad_open_port(name, number); }

int umad_close_port(int fd)
{
	LOCKED;
	record("close");
	for (int i = 0; i < MAX_PORTS; i++) {
		struct port *port = ports[i];
		if (!port || port->fd != fd)
			continue;
		TAILQ_CONCAT(&port->readable, &port->arriving, in_time);
		TAILQ_CONCAT(&port->readable, &port->waiting, in_time);
		for (struct message *next, *message = TAILQ_FIRST(&port->readable); message; message = next) {
			next = TAILQ_NEXT(message, in_time);
			free(message);
		}
		free(port);
		ports[i] = NULL;
		return close(fd);
	}
	return fail(EINVAL, EINVAL);
}

int umad_get_port(const char *name, int number, umad_port_t *port)
{
	*port = (umad_port_t){ .portnum = 1, .base_lid = lid_of(name, number), .sm_lid = fake.knows_no_sm ? 0 : 2, .link_layer = "InfiniBand" };
	snprintf(port->ca_name, sizeof port->ca_name, "%s", name ?: "rxe0");
	return port->base_lid ? 0 : -ENODEV;
}

int umad_get_cas_names(char names[][UMAD_CA_NAME_LEN], int most)
{
	for (int i = 0; i < 2 && i < most; i++)
		sprintf(names[i], "rxe%d", i);
	return most < 2 ? most : 2;
}

int umad_release_port(umad_port_t *port) { return port ? 0 : -ENODEV; }

#ifndef WITHOUT_PAIRS
struct pair {
	char smi[20];
	uint32_t smi_port;
	char gsi[20];
	uint32_t gsi_port;
};

int umad_get_smi_gsi_pair_by_ca_name(const char *name, uint8_t number, struct pair *pair, unsigned needs_smi)
{
	*pair = (struct pair){ .smi_port = 0 };
	if (fake.layout == NO_DEVICE || (fake.layout == GSI_ONLY && needs_smi))
		return 0;
	if (!lid_of(name, number))
		return -ENODEV;
	strcpy(pair->gsi, name ?: "rxe0");
	pair->gsi_port = 1;
	if (fake.layout != GSI_ONLY) {
		strcpy(pair->smi, fake.layout == SPLIT_DEVICES ? "smi0" : pair->gsi);
		pair->smi_port = 1;
	}
	return 0;
}
#endif

int umad_init(void) { return 0; }
size_t umad_size(void) { return fake.short_header ? 56 : 64; }
void *umad_get_mad(void *umad) { return (char *)umad + umad_size(); }
int umad_get_pkey(void *umad) { return fake.short_header ? 0 : ((ib_user_mad_t *)umad)->addr.pkey_index; }

int umad_set_pkey(void *umad, int index)
{
	if (!fake.short_header)
		((ib_user_mad_t *)umad)->addr.pkey_index = index;
	return 0;
}
