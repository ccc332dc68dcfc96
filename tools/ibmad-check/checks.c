/* The questions of each check. */
#include "checks.h"

#include "compare.h"
#include "options.h"
#include "summary.h"

enum {
	MAX_SA_NODES = 32,          /* This is low because one subnet administrator answers for all nodes. */
	MAX_WHOLE_TABLE_NODES = 256,
	SWEPT_PORTS_PER_SWITCH = 8,
	MAX_KEPT = 1024,
	NO_SUCH_PORT = 254,
	NO_SUCH_ATTRIBUTE = 0x0eee,
};

/* Attributes are kept as the fabric gave them, so that both libraries can later decode the same bytes. */
static struct kept {
	struct question question;
	const char *what;
	const struct node *node;
} kept[MAX_KEPT];
static size_t kept_count;

static void keep(const struct question *asked, const struct reading *answer, const char *what, const struct node *node)
{
	if (kept_count == MAX_KEPT)
		return;
	kept[kept_count] = (struct kept){ { .task = DECODE, .source = asked->task, .attribute = asked->attribute }, what, node };
	memcpy(kept[kept_count++].question.data, answer->data, answer->header.size);
}

static struct question by_lid(enum task task, int lid, unsigned attribute, unsigned modifier)
{
	struct question question = { .task = task, .attribute = attribute, .modifier = modifier };
	snprintf(question.address, sizeof question.address, "%d", lid);
	return question;
}

static struct question by_route(const char *route, unsigned attribute, unsigned modifier)
{
	struct question question = { .task = SMP, .is_route = true, .attribute = attribute, .modifier = modifier };
	strcpy(question.address, route);
	return question;
}

static bool is_answered(struct check *check, struct question question, const char *what, const struct node *node)
{
	return compare(check, &question, what, node);
}

static bool is_answered_and_kept(struct check *check, struct question question, const char *what, const struct node *node)
{
	const struct reading *answer = compare(check, &question, what, node);
	if (answer)
		keep(&question, answer, what, node);
	return answer;
}

/* Returns what may explain a check of counters or of the subnet administrator that got no reply from the fabric. */
static const char *partition_advice(void)
{
	return options.port.pkey_index ? "no other node replied in the partition that -Y names" :
					 "no other node replied: if management is on another partition, give its index with -Y";
}

static void check_local_port(void)
{
	struct check check = { .name = "local port" };
	is_answered(&check, (struct question){ .task = LOCAL_PORT }, "its LID, GID and subnet manager", NULL);
	report_answers(&check);
}

static void check_smps_by_route(const struct sample *sample)
{
	struct check check = { .name = "SMPs by route" };
	for (const struct node *node = sample->nodes; node < sample->nodes + sample->count; node++)
		if (is_answered_and_kept(&check, by_route(node->route, IB_ATTR_NODE_INFO, 0), "NodeInfo", node)) {
			is_answered(&check, by_route(node->route, IB_ATTR_NODE_DESC, 0), "NodeDescription", node);
			is_answered_and_kept(&check, by_route(node->route, IB_ATTR_PORT_INFO, node->entry_port), "PortInfo", node);
		}
	report_answers(&check);
}

static void check_smps_by_lid(const struct sample *sample)
{
	struct check check = { .name = "SMPs by LID", .advice = "no other node answers SMPs by LID, which is normal on XDR fabrics" };
	for (const struct node *node = sample->nodes; node < sample->nodes + sample->count; node++) {
		if (!node->lid || !is_answered(&check, by_lid(SMP, node->lid, IB_ATTR_NODE_INFO, 0), "NodeInfo", node))
			continue;
		is_answered(&check, by_lid(SMP, node->lid, IB_ATTR_PORT_INFO, management_port(node)), "PortInfo", node);
		if (node->is_switch) {
			is_answered_and_kept(&check, by_lid(SMP, node->lid, IB_ATTR_SWITCH_INFO, 0), "SwitchInfo", node);
			is_answered(&check, by_lid(SMP, node->lid, IB_ATTR_LINEARFORWTBL, 0), "LinearForwardingTable", node);
		} else {
			is_answered(&check, by_lid(SMP, node->lid, IB_ATTR_PKEY_TBL, 0), "P_KeyTable", node);
		}
	}
	report_answers(&check);
}

static void check_counters(struct sample *sample)
{
	struct check check = { .name = "counters", .advice = partition_advice() };
	for (struct node *node = sample->nodes; node < sample->nodes + sample->count; node++) {
		int port = node->entry_port ?: 1;
		size_t inconclusive = check.inconclusive;
		if (node->lid && is_answered(&check, by_lid(COUNTERS, node->lid, CLASS_PORT_INFO, port), "ClassPortInfo", node)) {
			node->has_counters = is_answered_and_kept(&check, by_lid(COUNTERS, node->lid, IB_GSI_PORT_COUNTERS, port), "PortCounters", node);
			node->has_extended_counters =
				is_answered_and_kept(&check, by_lid(COUNTERS, node->lid, IB_GSI_PORT_COUNTERS_EXT, port), "PortCountersExtended", node);
		}
		node->is_unread = check.is_cut_short || check.inconclusive > inconclusive;
	}
	report_answers(&check);
}

static void check_fields_and_text(void)
{
	struct check check = { .name = "fields and text" };
	for (size_t i = 0; i < kept_count; i++)
		compare_text(&check, &kept[i].question, kept[i].what, kept[i].node);
	report_answers(&check);
}

static void check_paths(const struct sample *sample)
{
	struct check check = { .name = "paths", .advice = partition_advice() };
	for (size_t i = 0; i < sample->count; i += (sample->count + MAX_SA_NODES - 1) / MAX_SA_NODES) {
		const struct node *node = &sample->nodes[i];
		is_answered(&check, (struct question){ .task = PATH_RECORD, .guid = node->port_guid }, "PathRecord", node);
		is_answered(&check, (struct question){ .task = NODE_RECORD, .guid = node->port_guid }, "NodeRecord", node);
	}
	report_answers(&check);
}

/* Asks for things that do not exist. Both libraries must fail, and the port must work afterwards. */
static void check_absent_node(const struct sample *sample)
{
	struct check check = { .name = "absent node" };
	const struct node *neighbour = &sample->nodes[sample->count > 1];
	struct question dead_end = by_route(neighbour->route, IB_ATTR_NODE_INFO, 0);
	sprintf(dead_end.address + strlen(dead_end.address), ",%d", NO_SUCH_PORT);
	check.expects_silence = true;
	is_answered(&check, dead_end, "NodeInfo", NULL);
	is_answered(&check, by_lid(COUNTERS, IB_MAX_UCAST_LID, IB_GSI_PORT_COUNTERS, 1), "PortCounters", NULL);
	is_answered(&check, (struct question){ .task = PATH_RECORD, .guid = UINT64_MAX - 1 }, "PathRecord of an unused GUID", NULL);
	is_answered(&check, by_route("0", NO_SUCH_ATTRIBUTE, 0), "an unknown attribute", NULL);
	check.expects_silence = false;
	is_answered(&check, by_route("0", IB_ATTR_NODE_INFO, 0), "NodeInfo, after those failures,", sample->nodes);
	report_summary(&check, "%zu questions fail on both, in %.2f s on the C library and %.2f s on this one", check.failed, check.c_seconds,
		       check.our_seconds);
}

static void sweep_batch(struct check *check, struct question *batch)
{
	if (batch->port_count)
		compare(check, batch, batch->attribute == IB_GSI_PORT_COUNTERS ? "PortCounters" : "PortCountersExtended", NULL);
	batch->port_count = 0;
}

/* Sweeps in batches, and pauses between them to keep the rate. The reported times leave the pauses out. */
static void check_sweep(const struct sample *sample)
{
	struct check check = { .name = "queued sweep" };
	struct question batch = { .task = SWEEP, .attribute = IB_GSI_PORT_COUNTERS };
	const struct node *end = sample->nodes + sample->count;
	for (const struct node *node = sample->nodes; node < end; node++)
		if (node->has_extended_counters)
			batch.attribute = IB_GSI_PORT_COUNTERS_EXT;
	/* The outer loop is over port numbers, so that each batch is spread over many nodes. */
	for (int number = 1; number <= SWEPT_PORTS_PER_SWITCH; number++)
		for (const struct node *node = sample->nodes; node < end; node++) {
			bool has_attribute = batch.attribute == IB_GSI_PORT_COUNTERS ? node->has_counters : node->has_extended_counters;
			check.nodes_left_out += number == 1 && !has_attribute && node->is_unread;
			if (!has_attribute || number > (node->is_switch ? node->port_count : 1))
				continue;
			batch.ports[batch.port_count].lid = node->lid;
			batch.ports[batch.port_count].number = node->is_switch ? number : node->entry_port;
			if (++batch.port_count == SWEEP_BATCH)
				sweep_batch(&check, &batch);
		}
	sweep_batch(&check, &batch);
	report_summary(&check, "%zu port%s with the serial sweep", check.answered, check.answered == 1 ? " agrees" : "s agree");
	if (check.answered && !*check.finding)
		report_sweep_times(check.questions, check.c_seconds, check.our_seconds);
}

static void compare_table(struct check *check, unsigned attribute, const char *what, const struct node *node)
{
	compare(check, &(struct question){ .task = SA_TABLE, .attribute = attribute, .modifier = node ? node->lid : 0 }, what, node);
}

/* Compares a table that fits one MAD, and longer ones whose size stays bounded on a large fabric. */
static void check_sa_tables(const struct sample *sample)
{
	struct check check = { .name = "SA table", .advice = partition_advice() };
	const struct node *neighbour = &sample->nodes[sample->count > 1];
	compare_table(&check, IB_SA_ATTR_NODERECORD, "NodeRecords", sample->nodes);
	if (neighbour->lid)
		compare_table(&check, IB_SA_ATTR_PORTINFORECORD, "PortInfoRecords", neighbour);
	if (sample->is_whole_fabric && sample->count <= MAX_WHOLE_TABLE_NODES)
		compare_table(&check, IB_SA_ATTR_NODERECORD, "all NodeRecords", NULL);
	report_summary(&check, "tables that agree: %zu, with %zu record%s; that fail on both: %zu", check.answered, check.records,
		       plural(check.records), check.failed);
}

void run_checks(struct sample *sample)
{
	check_local_port();
	check_smps_by_route(sample);
	check_smps_by_lid(sample);
	check_counters(sample);
	check_fields_and_text();
	check_paths(sample);
	check_absent_node(sample);
	check_sweep(sample);
	check_sa_tables(sample);
}
