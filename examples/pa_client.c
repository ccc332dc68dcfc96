/*
 * Asks Omni-Path's performance administrator (PA) for its groups and their ports, or for one port's counters.
 *
 *   cc pa_client.c -o pa_client $(pkg-config --cflags --libs libibmad) -libumad
 *   pa_client [-C DEVICE] [-P PORT] [-t TIMEOUT_MS] [LID PORT]
 */
#include "pa_protocol.h"

struct path_record {
	uint64_t service_id, destination_gid[2], source_gid[2];
	uint16_t destination_lid, source_lid;
	uint8_t route[5], most_paths;
	uint16_t pkey, class_and_sl;
	uint8_t others[10];
};

enum { BY_SERVICE_ID = 3, BY_DESTINATION = 1 << 2, BY_SOURCE = 1 << 3, BY_MOST_PATHS = 1 << 12, BY_PKEY = 1 << 13 };

static struct ibmad_port *port;
static umad_port_t own;
static ib_portid_t pa;

static struct madx_reply *whole_table(const char *what, struct madx_reply *reply, size_t record_size)
{
	if (table_fault(reply, record_size))
		errx(1, "cannot get %s: %s", what, table_fault(reply, record_size));
	return reply;
}

static void find_path(const uint64_t to[2])
{
	struct path_record path = {
		.service_id = htobe64(PA_SERVICE_ID), .destination_gid = { to[0], to[1] }, .source_gid = { own.gid_prefix, own.port_guid },
		.most_paths = 1, .pkey = htobe16(MANAGEMENT_PKEY),
	};
	uint64_t mask = BY_SERVICE_ID | BY_DESTINATION | BY_SOURCE | BY_MOST_PATHS | BY_PKEY;
	struct madx_reply *paths = whole_table("a path to the PA", madx_sa_table(port, NULL, IB_SA_ATTR_PATHRECORD, mask, &path, sizeof path, 0), sizeof path);
	if (!paths->record_count)
		errx(1, "there is no path to the PA in the management partition");
	path = RECORD(struct path_record, paths, 0);
	pa = (ib_portid_t){ .lid = be16toh(path.destination_lid), .sl = be16toh(path.class_and_sl) & 15, .qp = 1, .qkey = IB_DEFAULT_QP1_QKEY };
	madx_reply_free(paths);
}

static void find_pa(void)
{
	struct service_record service;
	struct madx_reply *services = whole_table("the SA's services", madx_sa_table(port, NULL, IB_SA_ATTR_SERVICERECORD, 0, NULL, 0, 0), sizeof service);
	for (size_t i = 0; i < services->record_count && !pa.lid; i++) {
		service = RECORD(struct service_record, services, i);
		if (be64toh(service.id) == PA_SERVICE_ID && service.version >= PA_VERSION && service.role == PA_PRIMARY)
			find_path(service.gid);
	}
	madx_reply_free(services);
	if (!pa.lid)
		errx(1, "the SA knows no performance administrator");
}

static const char *status_text(uint32_t status)
{
	switch (status) {
	case PA_UNAVAILABLE: return "it has no image yet";
	case PA_NO_GROUP: return "no such group";
	case PA_NO_PORT: return "no such port";
	case PA_INVALID_PARAMETER: return "invalid parameter";
	case PA_NO_IMAGE: return "no such image";
	case PA_BAD_DATA: return "the port did not answer it";
	default: return madx_status_text(IB_SA_CLASS, status);
	}
}

static struct madx_reply *ask(int method, enum pa_attribute attribute, const void *request, size_t size)
{
	ib_rpc_t rpc = {
		.mgtclass = PA_CLASS | MADX_OMNI_PATH, .oui = PA_OUI, .method = method, .attr.id = attribute,
		.dataoffs = IB_SA_DATA_OFFS, .datasz = size,
	};
	struct madx_reply *reply = madx_call(port, &rpc, &pa, request);
	if (method == IB_MAD_METHOD_GET_TABLE && has_no_records(reply))
		return reply;
	if (reply && reply->status)
		errx(1, "the PA refuses: %s (status %#x)", status_text(reply->status), reply->status);
	if (!reply || reply->error)
		errx(1, "no answer from the PA at LID %d: %s", pa.lid, strerror(reply ? reply->error : errno));
	return reply;
}

/* A peer's text may lack its closing null, and may hold anything. */
static void print_text(const char text[64])
{
	for (int i = 0; i < 64 && text[i]; i++)
		putchar(isprint((unsigned char)text[i]) ? text[i] : '?');
}

static void print_group(struct pa_group_name name)
{
	struct pa_group_request request = { .name = name };
	struct madx_reply *ports = whole_table("a group", ask(IB_MAD_METHOD_GET_TABLE, PA_GROUP_CONFIG, &request, sizeof request), sizeof(struct pa_group_port));
	printf("Group ");
	print_text(name.text);
	printf(": %zu ports\n", ports->record_count);
	for (size_t i = 0; i < ports->record_count; i++) {
		struct pa_group_port member = RECORD(struct pa_group_port, ports, i);
		printf("  LID %5" PRIu32 " port %3u GUID 0x%016" PRIx64 " ", be32toh(member.lid), member.port, be64toh(member.guid));
		print_text(member.description);
		putchar('\n');
	}
	madx_reply_free(ports);
}

static void print_groups(void)
{
	struct madx_reply *groups = whole_table("the groups", ask(IB_MAD_METHOD_GET_TABLE, PA_GROUP_LIST, NULL, 0), sizeof(struct pa_group_name));
	printf("Groups:");
	for (size_t i = 0; i < groups->record_count; i++) {
		printf(i ? ", " : " ");
		print_text(RECORD(struct pa_group_name, groups, i).text);
	}
	putchar('\n');
	for (size_t i = 0; i < groups->record_count; i++)
		print_group(RECORD(struct pa_group_name, groups, i));
	madx_reply_free(groups);
}

static void print_counters(int lid, int number)
{
	struct pa_port_counters record = { .lid = htobe32(lid), .port = number };
	struct madx_reply *reply = ask(IB_MAD_METHOD_GET, PA_PORT_COUNTERS, &record, sizeof record);
	if (reply->size < sizeof record)
		errx(1, "%zu bytes are no port counters", reply->size);
	memcpy(&record, reply->data, sizeof record);
	madx_reply_free(reply);

	const struct counters *counters = &record.counters;
	printf("LID %" PRIu32 " port %u in image %#" PRIx64 "\n", be32toh(record.lid), record.port, be64toh(record.image.number));
	for (size_t i = 0; i < COUNT(pa_counters); i++)
		printf("%-26s %" PRIu64 "\n", pa_counters[i].name, be64toh(counters->wide[i]));
	printf("%-26s %" PRIu32 "\n", "LinkErrorRecovery", be32toh(counters->link_error_recovery));
	printf("%-26s %" PRIu32 "\n", "LinkDowned", be32toh(counters->link_downed));
	printf("%-26s %u\n", "UncorrectableErrors", counters->uncorrectable_errors);
	printf("%-26s %u\n", "LanesDown", counters->link_quality >> 4);
	printf("%-26s %u\n", "LinkQuality", counters->link_quality & 7);
}

int main(int argc, char **argv)
{
	struct options options = read_options(argc, argv, "[LID PORT]", 0, 2);
	if (argc - optind == 1)
		errx(2, "give the number of a port after the LID");
	int port_number = optind < argc ? (int)number(argv[optind + 1], 255) : -1;
	port = open_omni_path_port(options, &own);
	find_pa();
	if (port_number < 0)
		print_groups();
	else
		print_counters(options.argument, port_number);
	return 0;
}
