/* The kernel's part: agents, sends, timers and the queue of each descriptor. */
#include "internal.h"

#include <poll.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum { MAX_PORTS = 16, MAX_AGENTS = 32, BUCKETS = 4096, OPENIB_OUI = 0x1405, LONG_BITS = 8 * sizeof(long) };
enum { SA_OUTSTANDING = 16, SMP_OUTSTANDING = 128, COMPLETION_US = 2000 };

struct agent {
	bool used, has_rmpp_version, kernel_rmpp;
	int class, version, outstanding;
	uint32_t oui, tid_prefix;
	unsigned long methods[16 / sizeof(long)];
	struct timeline backlog;
};

static struct port {
	int fd, lid;
	bool removed, is_advancing;
	int64_t armed;
	struct agent agents[MAX_AGENTS];
	uint32_t backlogged; /* a bit for each agent */
	struct timeline arriving, waiting, completing, readable;
	LIST_HEAD(, message) buckets[BUCKETS];
} *ports[MAX_PORTS];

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
static bool is_omni_path(const struct port *port) { return fake.adapters[port->lid - 1].link == FAKE_OMNI_PATH; }
static int longest_mad(const struct port *port, const uint8_t *mad) { return is_omni_path(port) && mad[0] == 0x80 ? OMNI_PATH_MAD : MAD; }
static int shortest_send(int class) { return class == 3 ? 56 : class == 6 ? 64 : is_vendor2(class) ? 40 : 36; }

static bool same_exchange(const uint8_t *one, const uint8_t *other) { return one[1] == other[1] && !memcmp(one + 8, other + 8, 8); }

static struct message *find_waiting(struct port *port, const uint8_t *mad)
{
	struct message *send;
	LIST_FOREACH(send, &port->buckets[word(mad + 12) % BUCKETS], in_bucket)
		if (same_exchange(send->mad, mad))
			return send;
	return NULL;
}

static bool is_duplicate(struct port *port, const struct fake_packet *sent)
{
	struct message *send;
	TAILQ_FOREACH(send, &port->completing, in_time)
		if (same_exchange(send->mad, sent->mad) && is_response(send->mad) == is_response(sent->mad) &&
		    (!is_response(sent->mad) || send->addr.lid == sent->addr.lid))
			return true;
	return find_waiting(port, sent->mad);
}

static struct message *end_waiting(struct port *port, struct message *send)
{
	if (send) {
		struct agent *agent = &port->agents[send->agent];
		TAILQ_REMOVE(send->is_backlogged ? &agent->backlog : &port->waiting, send, in_time);
		agent->outstanding -= send->is_limited && !send->is_backlogged;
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
	free_message(send);
	return matched || fake.unfiltered || (is_rmpp(packet->mad) && !port->agents[packet->agent].kernel_rmpp);
}

static void transmit(struct port *port, const struct fake_packet *sent);

static void start_timer_and_transmit(struct port *port, struct message *send)
{
	int64_t wait_us = send->timeout_ms * (fake.notices_an_eighth_late ? 1125LL : 1000LL);
	send->due = send->timeout_ms < 0 ? NEVER : now_us() + wait_us + (fake.notice_delay_ms > 0 ? fake.notice_delay_ms * 1000LL : 0);
	schedule(&port->waiting, send);
	/* A copy, since a hook may end the send. */
	struct message *copy = new_message(&send->addr, send->agent, send->mad, send->length, NEVER);
	transmit(port, &(struct fake_packet){ port->fd, send->agent, send->timeout_ms, send->retries, send->addr, send->length, copy->mad });
	free_message(copy);
}

static int most_outstanding(const struct agent *agent) { return agent->class == 3 ? SA_OUTSTANDING : (agent->class & 0x7f) == 1 ? SMP_OUTSTANDING : 0; }

static void drain_backlogs(struct port *port)
{
	for (uint32_t left = port->backlogged; left; left &= left - 1) {
		struct agent *agent = &port->agents[__builtin_ctz(left)];
		for (struct message *send; (send = TAILQ_FIRST(&agent->backlog)) && agent->outstanding < most_outstanding(agent);) {
			TAILQ_REMOVE(&agent->backlog, send, in_time);
			send->is_backlogged = false;
			agent->outstanding++;
			start_timer_and_transmit(port, send);
		}
		if (TAILQ_EMPTY(&agent->backlog))
			port->backlogged &= ~(left & -left);
	}
}

static void time_out(struct port *port, struct message *send)
{
	if (send->retries > 0) {
		send->retries--;
		TAILQ_REMOVE(&port->waiting, send, in_time);
		start_timer_and_transmit(port, send);
	} else if (fake.notice_delay_ms >= 0) {
		give_notice(port, send);
	} else {
		free_message(end_waiting(port, send));
	}
}

static int64_t first_due(struct timeline *line) { return TAILQ_EMPTY(line) ? NEVER : TAILQ_FIRST(line)->due; }

/* Lets everything happen that is due, and has the descriptor turn readable when the next thing is. */
static void advance(struct port *port)
{
	if (port->is_advancing)
		return;
	port->is_advancing = true;
	int64_t now = now_us(), arrival, timeout;
	while (first_due(&port->completing) <= now)
		free_message(take_first(&port->completing));
	while (drain_backlogs(port), arrival = first_due(&port->arriving), timeout = first_due(&port->waiting), arrival <= now || timeout <= now) {
		if (timeout < arrival) {
			time_out(port, TAILQ_FIRST(&port->waiting));
			continue;
		}
		struct message *packet = take_first(&port->arriving);
		if (is_accepted(port, packet))
			TAILQ_INSERT_TAIL(&port->readable, packet, in_time);
		else
			free_message(packet);
	}
	port->is_advancing = false;
	int64_t next = port->removed || !TAILQ_EMPTY(&port->readable) ? 1 : arrival < timeout ? arrival : timeout;
	if (next != port->armed) {
		struct itimerspec timer = { 0 };
		if (next != NEVER)
			timer.it_value = (struct timespec){ next / 1000000, next % 1000000 * 1000 };
		timerfd_settime(port->fd, TFD_TIMER_ABSTIME, &timer, NULL);
		port->armed = next;
	}
}

static void arrive(int fd, struct message *packet, int delay_us, bool checked)
{
	struct port *port = find_port(fd);
	packet->due = now_us() + delay_us;
	packet->addr.qkey = 0;
	packet->is_checked = checked;
	schedule(&port->arriving, packet);
	advance(port);
}

void fake_inject(int port, const ib_mad_addr_t *from, const void *mad, int length, int delay_us)
{
	LOCKED;
	arrive(port, new_message(from, 0, mad, length, NEVER), delay_us, false);
}

void fake_reply(const struct fake_packet *request, const void *mad, int length, int delay_us)
{
	LOCKED;
	arrive(request->port, new_message(&request->addr, request->agent, mad, length, NEVER), delay_us, true);
}

void fake_reply_with_zeros(const struct fake_packet *request, const uint8_t mad[256], int length)
{
	LOCKED;
	struct message *packet = new_message(&request->addr, request->agent, mad, MAD, NEVER);
	packet->length = length;
	arrive(request->port, packet, 0, true);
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
	return agent->used && agent->class == mad[1] && agent->version == mad[2] &&
	       agent->methods[mad[3] / LONG_BITS] >> mad[3] % LONG_BITS & 1 && (!is_vendor2(mad[1]) || agent->oui == (word(mad + 36) & 0xffffff));
}

static bool is_addressed(const struct port *port, const ib_mad_addr_t *to)
{
	uint8_t guid[] = { 0, 0, 0, 0xff, 0xfe, 0, 0, port->lid };
	return to->grh_present ? !memcmp(to->gid + 8, guid, sizeof guid) : port->lid == ntohs(to->lid);
}

/* Passes a packet to the device with its destination's address, if that one is open. */
static bool pass_to_device(const struct port *from, const struct fake_packet *sent)
{
	bool exists = false;
	ib_mad_addr_t source = sent->addr;
	source.lid = htons(from->lid);
	source.gid[15] = source.grh_present ? from->lid : 0;
	for (int i = 0; i < MAX_PORTS; i++) {
		if (!ports[i] || !is_addressed(ports[i], &sent->addr))
			continue;
		exists = true;
		for (int agent = 0; agent < MAX_AGENTS; agent++)
			if (takes(&ports[i]->agents[agent], sent->mad)) {
				arrive(ports[i]->fd, new_message(&source, agent, sent->mad, sent->length, NEVER), 0, true);
				return true;
			}
	}
	if (exists && (sent->mad[3] == 1 || sent->mad[3] == 2)) {
		uint8_t mad[MAD];
		fake_response(sent, mad, 0x0c);
		fake_reply(sent, mad, longest_mad(from, mad) == MAD ? MAD : 24, 0);
	}
	return exists;
}

static bool answer_own_node_info(const struct port *port, const struct fake_packet *sent)
{
	uint8_t mad[MAD];
	bool is_asked = sent->mad[1] == 0x81 && sent->mad[3] == 1 && !sent->mad[7] && word(sent->mad + 16) >> 16 == 0x11;
	if (!is_asked || !(is_omni_path(port) || fake.answers_own_node_info))
		return false;
	fake_response(sent, mad, 0);
	/* NodeInfo's BaseVersion and ClassVersion. */
	mad[64] = mad[65] = is_omni_path(port) ? 0x80 : 1;
	fake_reply(sent, mad, MAD, 0);
	return true;
}

static void transmit(struct port *port, const struct fake_packet *sent)
{
	if ((!fake.tap || fake.tap(sent)) && !answer_own_node_info(port, sent) && !pass_to_device(port, sent) && fake.fabric)
		fake.fabric(sent);
}

static void send_and_wait(struct port *port, struct message *send)
{
	struct agent *agent = &port->agents[send->agent];
	LIST_INSERT_HEAD(&port->buckets[word(send->mad + 12) % BUCKETS], send, in_bucket);
	bool is_counted_class = send->mad[1] == 3 || (send->mad[1] & 0x7f) == 1;
	send->is_limited = fake.linux_7_3 && is_counted_class && most_outstanding(agent) && !(agent->has_rmpp_version && is_rmpp(send->mad));
	send->is_backlogged = send->is_limited && agent->outstanding >= most_outstanding(agent);
	if (send->is_backlogged) {
		TAILQ_INSERT_TAIL(&agent->backlog, send, in_time);
		port->backlogged |= 1u << send->agent;
		fake.backlogged++;
	} else {
		agent->outstanding += send->is_limited;
		start_timer_and_transmit(port, send);
	}
}

int umad_send(int fd, int agent_id, void *umad, int length, int timeout_ms, int retries)
{
	pthread_testcancel();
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
	struct fake_packet sent = { fd, agent_id, timeout_ms, retries, to, length, send->mad };
	bool is_exempt = fake.unfiltered || (is_rmpp(send->mad) && !agent->kernel_rmpp);
	bool is_repeat = !is_exempt && is_duplicate(port, &sent);
	fake.duplicates_refused += is_repeat;
	bool lacks_grh = fake.adapters[port->lid - 1].requires_grh && !to.grh_present && (send->mad[1] & 0x7f) != 1;
	if (is_repeat || lacks_grh || length < shortest_send(send->mad[1]) || (length > longest_mad(port, send->mad) && !agent->kernel_rmpp)) {
		free_message(send);
		return fail(EINVAL, EIO);
	}
	if (length < MAD && longest_mad(port, send->mad) == MAD && !(agent->kernel_rmpp && is_rmpp(send->mad)))
		sent.length = send->length = send->stored = MAD;
	send->timeout_ms = timeout_ms;
	send->retries = retries;
	if (timeout_ms) {
		send_and_wait(port, send);
	} else {
		transmit(port, &sent);
		send->due = now_us() + (fake.completion_us ?: COMPLETION_US);
		fake.linux_7_3 ? schedule(&port->completing, send) : free_message(send);
	}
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
	int first = longest_mad(port, message->mad);
	if (*length < (message->length < first ? message->length : first)) {
		*length = head->length - umad_size();
		return fail(EINVAL, EINVAL);
	}
	ib_user_mad_t filled = { message->agent, message->status, 0, 0, umad_size() + message->length, message->addr };
	memcpy(head, &filled, umad_size());
	bool fits = message->length <= *length;
	copy_message(umad_get_mad(head), message, fits ? message->length : first);
	*length = message->length;
	if (!fits)
		return fail(ENOSPC, ENOSPC);
	TAILQ_REMOVE(&port->readable, message, in_time);
	free_message(message);
	advance(port);
	errno = 0;
	return filled.agent_id;
}

/* 0 if the descriptor may be ready, or else what umad_poll() gives. */
static int wait_until(int fd, int64_t deadline)
{
	int64_t left = deadline - now_us();
	struct timespec wait = { left / 1000000, left % 1000000 * 1000 };
	if (left <= 0)
		return -ETIMEDOUT;
	return ppoll(&(struct pollfd){ fd, POLLIN, 0 }, 1, deadline == NEVER ? NULL : &wait, NULL) < 0 ? -EIO : 0;
}

static int64_t deadline_in(int timeout_ms) { return timeout_ms < 0 ? NEVER : now_us() + timeout_ms * 1000LL; }

int umad_recv(int fd, void *umad, int *length, int timeout_ms)
{
	int64_t deadline = deadline_in(timeout_ms);
	__atomic_add_fetch(&fake.reads, 1, __ATOMIC_RELAXED);
	for (;;) {
		pthread_testcancel();
		int result = read_message(fd, umad, length);
		if (result != -EAGAIN)
			return result;
		if (!timeout_ms) {
			*length = -64;
			return result;
		}
		if ((result = wait_until(fd, deadline)) == -ETIMEDOUT)
			__atomic_add_fetch(&fake.waits_asked_ms, timeout_ms, __ATOMIC_RELAXED);
		if (result)
			return fail(result == -EIO ? EINTR : ETIMEDOUT, -result);
	}
}

static bool is_ready(int fd)
{
	LOCKED;
	struct port *port = find_port(fd);
	return !port || port->removed || (advance(port), !TAILQ_EMPTY(&port->readable));
}

int umad_poll(int fd, int timeout_ms)
{
	int64_t deadline = deadline_in(timeout_ms);
	int result = 0;
	while (pthread_testcancel(), !result && !is_ready(fd))
		result = wait_until(fd, deadline);
	return result;
}

/* The agent's number, or a negative errno. */
static int add_agent(int fd, const struct umad_reg_attr *wanted, const void *methods)
{
	static uint32_t last_prefix = 0x100;
	LOCKED;
	struct port *port = find_port(fd);
	if (fake.register_errno || !port || wanted->rmpp_version > has_rmpp(wanted->mgmt_class))
		return -(fake.register_errno ?: EINVAL);
	for (int id = 0; id < MAX_AGENTS; id++) {
		struct agent *agent = &port->agents[id];
		if (agent->used)
			continue;
		*agent = (struct agent){ .used = true, .class = wanted->mgmt_class, .version = wanted->mgmt_class_version, .oui = wanted->oui,
					 .has_rmpp_version = wanted->rmpp_version, .tid_prefix = ++last_prefix,
					 .kernel_rmpp = wanted->rmpp_version && !(wanted->flags & UMAD_USER_RMPP) };
		TAILQ_INIT(&agent->backlog);
		if (methods)
			memcpy(agent->methods, methods, sizeof agent->methods);
		return id;
	}
	return -ENOMEM;
}

static int register_plainly(int fd, int class, int version, uint8_t rmpp_version, uint32_t oui, const long *methods)
{
	int id = add_agent(fd, &(struct umad_reg_attr){ .mgmt_class = class, .mgmt_class_version = version, .oui = oui, .rmpp_version = rmpp_version }, methods);
	return id < 0 ? fail(-id, EPERM) : id;
}

int umad_register(int fd, int class, int version, uint8_t rmpp_version, long methods[16 / sizeof(long)])
{
	record("register class %#x version %d rmpp %d methods %lx", class, version, rmpp_version, methods ? methods[0] ^ methods[1] << 1 : 0);
	return register_plainly(fd, class, version, rmpp_version, OPENIB_OUI, methods);
}

int umad_register_oui(int fd, int class, uint8_t rmpp_version, uint8_t oui[3], long methods[16 / sizeof(long)])
{
	uint32_t number = oui[0] << 16 | oui[1] << 8 | oui[2];
	record("register class %#x oui %#x rmpp %d methods %lx", class, number, rmpp_version, methods ? methods[0] ^ methods[1] << 1 : 0);
	return register_plainly(fd, class, 1, rmpp_version, number, methods);
}

int umad_register2(int fd, struct umad_reg_attr *wanted, uint32_t *agent)
{
	record("register class %#x version %d oui %#x rmpp %d flags %#x", wanted->mgmt_class, wanted->mgmt_class_version, wanted->oui,
	       wanted->rmpp_version, wanted->flags);
	/* ibsim takes no flag. */
	if (wanted->flags & ~(fake.unfiltered ? 0 : UMAD_USER_RMPP) || (is_vendor2(wanted->mgmt_class) && (!wanted->oui || wanted->oui >> 24)))
		return EINVAL;
	int id = add_agent(fd, wanted, wanted->method_mask);
	if (id < 0)
		return errno = -id;
	*agent = id;
	return 0;
}

int umad_unregister(int fd, int agent)
{
	LOCKED;
	struct port *port = find_port(fd);
	port->agents[agent].used = false;
	while (!TAILQ_EMPTY(&port->agents[agent].backlog))
		free_message(end_waiting(port, TAILQ_FIRST(&port->agents[agent].backlog)));
	for (struct message *next, *send = TAILQ_FIRST(&port->waiting); send; send = next) {
		next = TAILQ_NEXT(send, in_time);
		if (send->agent == agent)
			free_message(end_waiting(port, send));
	}
	return 0;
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
			if (!port)
				return fail(ENOMEM, EIO);
			TAILQ_INIT(&port->completing);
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
		for (int agent = 0; agent < MAX_AGENTS; agent++)
			free_messages(&port->agents[agent].backlog);
		free_messages(&port->arriving);
		free_messages(&port->waiting);
		free_messages(&port->completing);
		free_messages(&port->readable);
		free(port);
		ports[i] = NULL;
		return close(fd);
	}
	return fail(EINVAL, EINVAL);
}
