/*
 * Usage: stack KILOBYTES DUMPER...
 *
 * Makes each call of mad.h, on the fake libibumad, in a thread whose stack has that size. The stack
 * is first filled with a known byte, so that the program can print how many bytes the call used.
 * Calls that send are made to a live peer and to a dead one.
 */
#define _GNU_SOURCE
#include "check.h"

#include <dlfcn.h>
#include <limits.h>

#include "fake_umad.h"

enum { PAINT = 0xc7 };
static struct ibmad_port *port, *other;
static struct ibmad_ports_pair *pair;
static int classes[] = { 0x01, 0x81, 0x03, 0x04, 0x05, 0x21, 0x32 }, number;
static uint8_t data[1024], umad[1024];
/* The dumpers read this value. It holds a valid link width, both as a number and as a PortInfo (see main), so that no dumper warns. */
static uint32_t dumped[64] = { 1 };
static char text[8192], route[16], guid_text[8];
static ib_portid_t to, found;
static ib_rpc_t rpc;
static ibmad_gid_t gid;
static uint64_t guid = 1;
static FILE *nowhere;
static ib_mad_dump_fn *dumper;
static __typeof__(mad_rpc_open_port2) *open_pair;
static __typeof__(mad_rpc_close_port2) *close_pair;

#define SENDING_CALLS(X) \
	X(mad_rpc, port, &rpc, &to, data, data) X(mad_rpc_rmpp, port, &rpc, &to, NULL, data) \
	X(madrpc, &rpc, &to, data, data) X(madrpc_rmpp, &rpc, &to, NULL, data) \
	X(smp_query_via, data, &to, 0x15, 0, 0, port) X(smp_set_via, data, &to, 0x15, 0, 0, port) \
	X(smp_query_status_via, data, &to, 0x15, 0, 0, &number, port) X(smp_set_status_via, data, &to, 0x15, 0, 0, &number, port) \
	X(smp_query, data, &to, 0x15, 0, 0) X(smp_set, data, &to, 0x15, 0, 0) \
	X(sa_rpc_call, port, data, &to, &(ib_sa_call_t){ .method = 1 }, 0) X(sa_call, data, &to, &(ib_sa_call_t){ .method = 1 }, 0) \
	X(ib_path_query_via, port, gid, gid, &to, data) X(ib_path_query, gid, gid, &to, data) X(ib_node_query_via, port, guid, &to, data) \
	X(pma_query_via, data, &to, 1, 0, 0x12, port) X(performance_reset_via, data, &to, 1, 0, 0, 0x12, port) \
	X(cc_query_status_via, data, &to, 0x11, 0, 0, NULL, port, 0) X(cc_config_status_via, data, data, &to, 0x11, 0, 0, NULL, port, 0) \
	X(ib_vendor_call_via, data, &to, &(ib_vendor_call_t){ .method = 1, .mgmt_class = 0x32 }, port) \
	X(ib_vendor_call, data, &to, &(ib_vendor_call_t){ .method = 1, .mgmt_class = 0x32 }) \
	X(bm_call_via, data, &to, &(ib_bm_call_t){ .method = 1 }, port) \
	X(ib_resolve_smlid_via, &found, 0, port) X(ib_resolve_smlid, &found, 0) \
	X(ib_resolve_guid_via, &found, &guid, NULL, 0, port) X(ib_resolve_gid_via, &found, gid, NULL, 0, port) \
	X(ib_resolve_self_via, &found, &number, &gid, port) X(ib_resolve_self, &found, &number, &gid) \
	X(ib_resolve_portid_str_via, &found, guid_text, IB_DEST_GUID, NULL, port) X(ib_resolve_portid_str, &found, guid_text, IB_DEST_GUID, NULL) \
	X(mad_send_via, &rpc, &to, NULL, data, port) X(mad_receive_via, umad, 5, port) X(mad_send, &rpc, &to, NULL, data) X(mad_receive, umad, 5)

#define OPENING_CALLS(X) X(madrpc_init, NULL, 0, classes, COUNT(classes))

#define OTHER_CALLS(X) \
	X(mad_register_client_via, 0x06, 0, port) X(mad_register_server_via, 0x33, 0, NULL, 0x1405, port) \
	X(mad_register_client, 0x06, 0) X(mad_register_server, 0x34, 0, NULL, 0x1405) \
	X(mad_build_pkt, umad, &rpc, &to, NULL, data) X(mad_respond_via, umad, &to, 0, port) X(mad_respond, umad, &to, 0) \
	X(mad_encode, umad, &rpc, NULL, data) X(mad_trid) X(mad_alloc) X(mad_free, NULL) \
	X(portid2str, &to) X(portid2portnum, &to) X(str2drpath, &found.drpath, route, 0, 0) X(drpath2str, &found.drpath, text, sizeof text) \
	X(mad_get_field, data, 0, IB_PORT_LID_F) X(mad_set_field, data, 0, IB_PORT_LID_F, 1) X(mad_field_name, IB_PORT_LID_F) \
	X(mad_get_field64, data, 0, IB_PORT_MKEY_F) X(mad_set_field64, data, 0, IB_PORT_MKEY_F, 1) \
	X(mad_get_array, data, 0, IB_SA_PR_DGID_F, gid) X(mad_set_array, data, 0, IB_SA_PR_DGID_F, gid) \
	X(mad_decode_field, data, IB_PORT_LID_F, &number) X(mad_encode_field, data, IB_PORT_LID_F, &number) \
	X(mad_dump_field, IB_PORT_LID_F, text, 256, data) X(mad_dump_val, IB_PORT_LID_F, text, 256, data) \
	X(mad_dump_fields, text, sizeof text, data, 64, IB_NODE_FIRST_F, IB_NODE_LAST_F) X(mad_print_field, IB_PORT_LID_F, NULL, data) \
	X(xdump, nowhere, "", data, 64) X(madrpc_save_mad, umad, 256) X(madrpc_show_errors, 1) X(madrpc_portid) X(mad_class_agent, 4) \
	X(madrpc_set_retries, 3) X(madrpc_set_timeout, 5) X(mad_rpc_set_retries, port, 3) X(mad_rpc_set_timeout, port, 5) \
	X(mad_get_timeout, port, 0) X(mad_get_retries, port) X(mad_rpc_portid, port) X(mad_rpc_class_agent, port, 4) \
	X(smp_mkey_set, port, 1) X(smp_mkey_get, port)

#define DEFINE(name, ...) static void call_##name(void) { name(__VA_ARGS__); }
#define MEASURE(name, ...) measure(#name, call_##name);
SENDING_CALLS(DEFINE)
OPENING_CALLS(DEFINE)
OTHER_CALLS(DEFINE)
DEFINE(mad_rpc_close_port, other)
static void call_mad_rpc_close_port2(void) { close_pair(pair); }
static void call_mad_rpc_open_port(void) { CHECK(other = mad_rpc_open_port(NULL, 0, classes, COUNT(classes))); }
static void call_mad_rpc_open_port2(void) { CHECK(pair = open_pair(NULL, 0, classes, COUNT(classes), 0)); }
static void open_no_port(void) { CHECK(!mad_rpc_open_port("none", 9, classes, 1)); }
static void open_no_pair(void) { CHECK(!open_pair("none", 9, classes, 1, 0)); }
static void call_dumper(void) { dumper(text, sizeof text, dumped, 4); }

static size_t stack_size;
static const char *situation = "plain";
static uint8_t *first_frame;

static void *run(void *call)
{
	first_frame = __builtin_frame_address(0);
	((void (*)(void))call)();
	__asm__ volatile("");
	return NULL;
}

static void measure(const char *name, void (*call)(void))
{
	size_t page = sysconf(_SC_PAGESIZE);
	uint8_t *guard = mmap(NULL, page + stack_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *lowest = guard + page;
	pthread_attr_t attributes;
	pthread_t thread;
	to = *LID(9), found = (ib_portid_t){ 0 };
	rpc = (ib_rpc_t){ .mgtclass = IB_PERFORMANCE_CLASS, .method = IB_MAD_METHOD_GET, .dataoffs = 64, .datasz = 64 };
	strcpy(route, "0,1,3"), strcpy(guid_text, "0x77");
	CHECK(!mprotect(guard, page, PROT_NONE) && !pthread_attr_init(&attributes));
	EQUAL(pthread_attr_setstack(&attributes, memset(lowest, PAINT, stack_size), stack_size), 0);
	CHECK(!pthread_create(&thread, &attributes, run, call) && !pthread_join(thread, NULL));
	while (*lowest == PAINT)
		lowest++;
	printf("\nused %s %s %td\n", name, situation, first_frame - lowest);
}

static void answer(const struct fake_packet *sent)
{
	uint8_t mad[256];
	fake_response(sent, mad, 0);
	mad_set_field(mad, 64, IB_PORT_SMLID_F, 9);
	fake_reply(sent, mad, 256, 0);
}

int main(int argc, char **argv)
{
	setvbuf(stdout, NULL, _IOLBF, 0);
	stack_size = atoi(argv[1]) * 1024;
	if (stack_size < (size_t)PTHREAD_STACK_MIN)
		stack_size = PTHREAD_STACK_MIN;
	nowhere = fopen("/dev/null", "w");
	fake.fabric = answer;
	MEASURE(mad_rpc_open_port) MEASURE(mad_rpc_close_port) OPENING_CALLS(MEASURE)
	open_pair = LOOKED_UP(mad_rpc_open_port2), close_pair = LOOKED_UP(mad_rpc_close_port2);
	if (open_pair) {
		MEASURE(mad_rpc_open_port2) MEASURE(mad_rpc_close_port2)
	}
	port = mad_rpc_open_port(NULL, 0, classes, COUNT(classes));
	SENDING_CALLS(MEASURE)
	OTHER_CALLS(MEASURE)
	mad_set_field(dumped, 0, IB_PORT_LINK_WIDTH_ACTIVE_F, 1);
	for (int i = 2; i < argc; i++) {
		dumper = dlsym(RTLD_DEFAULT, argv[i]);
		measure(argv[i], call_dumper);
	}
	/* The failing calls are left out on the smallest stacks, because the C library needs more than those to print its warnings. */
	if (stack_size < 32 << 10)
		return 0;
	situation = "failing", fake.fabric = fake_bounce;
	SENDING_CALLS(MEASURE)
	measure("mad_rpc_open_port", open_no_port);
	if (open_pair)
		measure("mad_rpc_open_port2", open_no_pair);
	return 0;
}
