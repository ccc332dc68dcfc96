/*
 * Choosing the nodes to ask. The known switches take turns to follow one port each, so the sample
 * spreads over the fabric instead of filling up with the nearest switch's hosts.
 */
#include "sample.h"

#include "options.h"
#include "process.h"
#include "report.h"

/* These are byte offsets in NodeInfo and PortInfo. The main process loads no library, and so cannot call mad_get_field(). */
enum { NODE_TYPE = 2, NODE_PORT_COUNT = 3, NODE_GUID = 12, NODE_PORT_GUID = 20, NODE_LOCAL_PORT = 36 };
enum { PORT_LID = 16, PORT_SM_LID = 18, PORT_STATE = 32 };
enum { STATE_DOWN = 1, STATE_ACTIVE = 4 };

enum { MAX_HOPS = IB_SUBNET_PATH_HOPS_MAX - 2, QUESTIONS_PER_NODE = 16, MAX_UNANSWERED = 16, TRIES = 3 };

static const char name[] = "sample";
static struct answer answer;
static size_t questions, unanswered;

/*
 * Returns the attribute, which lasts until the next call, or null. A lost question is asked again, since the C library
 * does not repeat it.
 */
static const uint8_t *get(const char *route, unsigned attribute, unsigned modifier)
{
	struct question question = { .task = SMP, .is_route = true, .attribute = attribute, .modifier = modifier };
	strcpy(question.address, route);
	report_progress(name, ++questions);
	for (int tries = 0; tries < TRIES && (!tries || answer.header.is_lost); tries++)
		if (!ask(&c_library, &question, &answer)) {
			report_check(name, FAILED, "%s", c_library.trouble);
			finish_report();
		}
	unanswered += answer.header.has_failed;
	return answer.header.has_failed ? NULL : answer.data;
}

static int port_state(const uint8_t *port_info)
{
	return port_info[PORT_STATE] & 0xf;
}

/* Adds the node at the end of its route, if that is a new one. Returns its PortInfo if so. */
static const uint8_t *visit(struct sample *sample, struct node node)
{
	const uint8_t *info = get(node.route, IB_ATTR_NODE_INFO, 0);
	if (!info)
		return NULL;
	node.guid = big_endian(info + NODE_GUID, 8);
	node.port_guid = big_endian(info + NODE_PORT_GUID, 8);
	node.is_switch = info[NODE_TYPE] == IB_NODE_SWITCH;
	node.port_count = info[NODE_PORT_COUNT];
	node.entry_port = info[NODE_LOCAL_PORT];
	for (size_t i = 0; i < sample->count; i++)
		if (sample->nodes[i].port_guid == node.port_guid)
			return NULL;
	if (!(info = get(node.route, IB_ATTR_PORT_INFO, management_port(&node))))
		return NULL;
	int lid = big_endian(info + PORT_LID, 2);
	node.lid = IB_LID_VALID(lid) ? lid : 0;
	sample->nodes[sample->count++] = node;
	return info;
}

static void follow_port(struct sample *sample, const struct node *from, int number)
{
	struct node next = { .hops = from->hops + 1 };
	const uint8_t *info = get(from->route, IB_ATTR_PORT_INFO, number);
	if (info && port_state(info) > STATE_DOWN && snprintf(next.route, sizeof next.route, "%s,%d", from->route, number) < ADDRESS_SIZE)
		visit(sample, next);
}

/* Takes a switch's lowest and highest untried port in turn, since hosts tend to be at one end and other switches at the other. */
static int next_port(struct node *node)
{
	int turn = node->ports_tried++;
	return turn % 2 ? node->port_count - turn / 2 : 1 + turn / 2;
}

/* An Omni-Path port answers no PortInfo in InfiniBand's form, and so looks like one that wants an M_Key. */
static _Noreturn void explain_silent_port(void)
{
	int link = 0;
	if (ask(&our_library, &(struct question){ .task = LINK }, &answer) && !answer.header.has_failed)
		memcpy(&link, answer.data, sizeof link);
	if (link == MADX_LINK_OMNI_PATH)
		cannot_run("this is an Omni-Path port, and the questions are InfiniBand's; only --exports applies here");
	cannot_run("the local port answers no SMP through the C library; if the fabric has an M_Key, give it with -y");
}

static void visit_local_node(struct sample *sample)
{
	const uint8_t *info = visit(sample, (struct node){ .route = "0" });
	if (!info)
		explain_silent_port();
	if (port_state(info) <= STATE_DOWN)
		cannot_run("the port is down: check its cable, or choose another with -C and -P");
	if (port_state(info) != STATE_ACTIVE || !sample->nodes->lid || !big_endian(info + PORT_SM_LID, 2))
		cannot_run("the port is not active: no subnet manager has set it up");
}

static bool may_go_on(const struct sample *sample)
{
	return sample->count < options.nodes && questions < QUESTIONS_PER_NODE * options.nodes && unanswered < MAX_UNANSWERED;
}

/* Lets each known switch follow one more port. Returns whether any switch had a port left. */
static bool take_turns(struct sample *sample)
{
	bool had_port = false;
	for (struct node *node = sample->nodes, *end = node + sample->count; node < end && may_go_on(sample); node++)
		if (node->is_switch && node->hops < MAX_HOPS && node->ports_tried < node->port_count) {
			int number = next_port(node);
			had_port = true;
			if (number != node->entry_port)
				follow_port(sample, node, number);
		}
	return had_port;
}

struct sample take_sample(void)
{
	struct sample sample = { .nodes = calloc(options.nodes, sizeof(struct node)) };
	size_t switches = 0;
	if (!sample.nodes)
		cannot_run("out of memory");
	visit_local_node(&sample);
	/* All other nodes lie behind this one link, so it gets more tries than any other. */
	for (int tries = 0; !sample.nodes->is_switch && sample.count == 1 && may_go_on(&sample) && tries < TRIES; tries++)
		follow_port(&sample, sample.nodes, sample.nodes->entry_port);
	while (take_turns(&sample))
		;
	sample.is_whole_fabric = may_go_on(&sample) && !unanswered;
	for (size_t i = 0; i < sample.count; i++)
		switches += sample.nodes[i].is_switch;
	enum result result = unanswered >= MAX_UNANSWERED ? CUT_SHORT : unanswered ? PARTIAL : PASSED;
	report_check(name, result, "%zu node%s, of which %zu switch%s: %s%s", sample.count, plural(sample.count), switches, switches == 1 ? "" : "es",
		     sample.is_whole_fabric ? "the whole fabric" : "a part of the fabric", unanswered ? "; some nodes did not answer" : "");
	return sample;
}
