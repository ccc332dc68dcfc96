/*
 * Usage: bridge infiniband|omni-path ADAPTER=HOST...
 *
 * Makes an adapter for each host of a fabric, and carries their packets. One with "vf" in its name is a
 * virtual function. Standard input takes these lines, and each is confirmed by a line on standard output:
 *
 *   faults ADAPTER LOSS_PERCENT DUPLICATE_PERCENT DELAY_MS   for the packets that the adapter receives
 *   lose ADAPTER CLASS BITS                                  which of the next 64 of a class it does not receive
 *   silence LID CLASS, revive LID CLASS                      whether packets of that class to that LID are lost
 *   block ADAPTER CLASS, unblock ADAPTER CLASS               whether all that it sends of that class is lost
 *   partition ADAPTER PKEY                                   what it sends to QP1 with another P_Key is lost; 0 ends that
 *   unplug ADAPTER, replug ADAPTER                           removes the device, or registers it again
 *   record FILE, record                                      begins or ends a list of what the adapters send
 */
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "fabric.h"

enum { PORT_CHECK_MS = 250 };

struct delayed {
	struct delayed *next;
	long due_ms;
	struct vib_message message;
};

struct adapter adapters[MOST_ADAPTERS];
static int adapter_count;
static const struct fabric *fabric;
static bool is_silent[1 << 16][1 << 8];
static FILE *recording;

static long now_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void tell(const struct adapter *adapter, const struct vib_message *message)
{
	if (adapter->wire >= 0 && write(adapter->wire, message, sizeof *message) < 0)
		err(1, "/dev/vib");
}

void update_port(struct adapter *adapter)
{
	fabric->read_port(adapter, &adapter->port);
	tell(adapter, &(struct vib_message){ .kind = VIB_PORT, .port = adapter->port });
}

int find_pkey(const struct vib_port *port, __u16 pkey)
{
	int found = -1;
	for (int i = VIB_PKEYS - 1; i >= 0 && pkey & ~FULL_MEMBER; i--) {
		bool is_same_partition = !((port->pkeys[i] ^ pkey) & ~FULL_MEMBER);
		/* Omni-Path's ports hold both keys of the management partition, and tell them apart. */
		if (port->pkeys[i] == pkey && (pkey & FULL_MEMBER || port->link == VIB_OMNI_PATH))
			return i;
		if (is_same_partition && (port->pkeys[i] | pkey) & FULL_MEMBER) /* two limited members cannot talk */
			found = i;
	}
	return found;
}

void deliver(struct adapter *to, const struct vib_message *message)
{
	if (message->kind == VIB_LOCAL) {
		tell(to, message);
		return;
	}
	if (message->packet.mad[CLASS] == to->losing_class) {
		bool is_lost = to->losses & 1;
		to->losses >>= 1;
		if (is_lost)
			return;
	}
	for (int copies = rand() % 100 < to->loss_percent ? 0 : 1 + (rand() % 100 < to->duplicate_percent); copies; copies--) {
		struct delayed *last = malloc(sizeof *last);
		if (!last)
			err(1, "malloc");
		*last = (struct delayed){ NULL, now_ms() + to->delay_ms, *message };
		*(to->delayed ? to->delayed_end : &to->delayed) = last;
		to->delayed_end = &last->next;
	}
}

static void deliver_what_is_due(struct adapter *adapter)
{
	for (struct delayed *first; (first = adapter->delayed) && first->due_ms <= now_ms(); free(first)) {
		tell(adapter, &first->message);
		adapter->delayed = first->next;
	}
}

static void record(const struct adapter *from, const struct vib_packet *packet)
{
	fprintf(recording, "%ld %s %u %u %u %u %u ", now_ms(), from->port.name, packet->lid, packet->qp,
		from->port.pkeys[packet->pkey_index], packet->has_grh, packet->sl);
	for (int i = 0; i < packet->size; i++) {
		putc_unlocked("0123456789abcdef"[packet->mad[i] >> 4], recording);
		putc_unlocked("0123456789abcdef"[packet->mad[i] & 15], recording);
	}
	putc('\n', recording);
}

/* An SMP for the adapter's own agent never reaches the cable, so a blocked class does not stop it. */
static bool is_lost_on_sending(const struct adapter *from, const struct vib_message *message)
{
	const struct vib_packet *packet = &message->packet;
	bool is_in_other_partition = from->only_pkey && (from->port.pkeys[packet->pkey_index] ^ from->only_pkey) & ~FULL_MEMBER;
	return is_silent[packet->lid][packet->mad[CLASS]] || (message->kind == VIB_PACKET && from->is_blocked[packet->mad[CLASS]]) ||
	       (packet->qp && is_in_other_partition);
}

static void connect_wire(struct adapter *adapter)
{
	if ((adapter->wire = open("/dev/vib", O_RDWR)) < 0)
		err(1, "/dev/vib");
	update_port(adapter);
}

static void take_one_message(struct adapter *from)
{
	struct vib_message message;
	if (read(from->wire, &message, sizeof message) < 0)
		return;
	if (message.kind == VIB_IS_SM) {
		fabric->set_is_sm(from, message.is_sm);
		return;
	}
	if (message.packet.pkey_index >= VIB_PKEYS)
		return;
	if (recording)
		record(from, &message.packet);
	if (!is_lost_on_sending(from, &message))
		fabric->carry(from, &message);
}

static struct adapter *named(const char *name)
{
	for (int i = 0; i < adapter_count; i++)
		if (!strcmp(adapters[i].port.name, name))
			return &adapters[i];
	errx(2, "there is no adapter %s", name);
}

static void obey_one_line(void)
{
	char line[1000], word[sizeof line];
	int loss, duplicates, delay_ms;
	__u16 lid, pkey;
	__u8 class;
	__u64 losses;
	if (!fgets(line, sizeof line, stdin))
		exit(0);
	if (sscanf(line, "faults %s %d %d %d", word, &loss, &duplicates, &delay_ms) == 4) {
		named(word)->loss_percent = loss;
		named(word)->duplicate_percent = duplicates;
		named(word)->delay_ms = delay_ms;
	} else if (sscanf(line, "lose %s %hhu %llu", word, &class, &losses) == 3) {
		named(word)->losing_class = class;
		named(word)->losses = losses;
	} else if (sscanf(line, "silence %hu %hhu", &lid, &class) == 2) {
		is_silent[lid][class] = true;
	} else if (sscanf(line, "revive %hu %hhu", &lid, &class) == 2) {
		is_silent[lid][class] = false;
	} else if (sscanf(line, "block %s %hhu", word, &class) == 2) {
		named(word)->is_blocked[class] = true;
	} else if (sscanf(line, "unblock %s %hhu", word, &class) == 2) {
		named(word)->is_blocked[class] = false;
	} else if (sscanf(line, "partition %s %hu", word, &pkey) == 2) {
		named(word)->only_pkey = pkey;
	} else if (sscanf(line, "replug %s", word) == 1 && named(word)->wire < 0) {
		connect_wire(named(word));
	} else if (sscanf(line, "unplug %s", word) == 1) {
		close(named(word)->wire);
		named(word)->wire = -1;
	} else if (!recording && sscanf(line, "record %[^\n]", word) == 1) {
		if (!(recording = fopen(word, "w")))
			err(1, "%s", word);
	} else if (recording && !strcmp(line, "record\n")) {
		fclose(recording);
		recording = NULL;
	} else {
		errx(2, "not understood: %s", line);
	}
	puts("done");
}

static void plug_in(struct adapter *adapter, char *argument)
{
	const char *name = strsep(&argument, "=");
	if (!argument || strlen(name) >= sizeof adapter->port.name)
		errx(2, "%s is not ADAPTER=HOST", name);
	strcpy(adapter->port.name, name);
	adapter->port.link = fabric == &omni_path ? VIB_OMNI_PATH : strstr(name, "vf") ? VIB_VIRTUAL_FUNCTION : VIB_INFINIBAND;
	fabric->attach(adapter, argument);
	connect_wire(adapter);
}

/* Waits for work, until `wake_ms` at most, and does one round of it. */
static void serve(long wake_ms)
{
	struct pollfd fds[1 + 2 * MOST_ADAPTERS] = { { .fd = STDIN_FILENO, .events = POLLIN } };
	struct pollfd *wires = fds + 1, *arrivals = wires + adapter_count;
	for (int i = 0; i < adapter_count; i++) {
		wires[i] = (struct pollfd){ .fd = adapters[i].wire, .events = POLLIN };
		arrivals[i] = (struct pollfd){ .fd = adapters[i].arrivals, .events = POLLIN };
		if (adapters[i].delayed && adapters[i].delayed->due_ms < wake_ms)
			wake_ms = adapters[i].delayed->due_ms;
	}
	long wait_ms = wake_ms - now_ms();
	poll(fds, 1 + 2 * adapter_count, wait_ms > 0 ? wait_ms : 0);
	for (int i = 0; i < adapter_count; i++) {
		if (arrivals[i].revents)
			fabric->collect(&adapters[i]);
		if (wires[i].revents)
			take_one_message(&adapters[i]);
	}
	for (int i = 0; i < adapter_count; i++)
		deliver_what_is_due(&adapters[i]);
	if (fds[0].revents)
		obey_one_line();
}

int main(int argc, char **argv)
{
	adapter_count = argc - 2;
	if (adapter_count < 1 || adapter_count > MOST_ADAPTERS)
		errx(2, "usage: bridge infiniband|omni-path ADAPTER=HOST... (%d at most)", MOST_ADAPTERS);
	fabric = strcmp(argv[1], "omni-path") ? &infiniband : &omni_path;
	setbuf(stdin, NULL);
	setbuf(stdout, NULL);
	for (int i = 0; i < adapter_count; i++)
		plug_in(&adapters[i], argv[i + 2]);
	puts("done");

	/* The ports are checked at an interval, because ibsim does not say when a subnet manager has changed one. */
	for (;;) {
		for (long check_ms = now_ms() + PORT_CHECK_MS; now_ms() < check_ms;)
			serve(check_ms);
		for (int i = 0; i < adapter_count; i++)
			update_port(&adapters[i]);
	}
}
