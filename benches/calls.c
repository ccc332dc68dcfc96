/*
 * Usage: calls REFERENCE OURS times those calls of both libraries that send nothing.
 *        calls LIBRARY -COUNT makes that many queries, and prints what they asked of malloc and libibumad.
 */
#include "bench.h"

#include <infiniband/umad.h>

enum { ROUNDS = 101 };
static uint8_t in_flight[64 + 256];
static long allocations, transport_calls;

/* These functions take the place of libibumad's, and answer each query at once, in memory. */
int umad_init(void) { return 0; }
int umad_open_port(const char *device, int number) { return device || number ? -ENODEV : 3; }
int umad_register(int, int, int, uint8_t, long[16 / sizeof(long)]) { return 0; }
size_t umad_size(void) { return 64; }
void *umad_get_mad(void *umad) { return (char *)umad + 64; }

int umad_send(int, int, void *umad, int length, int, int)
{
	transport_calls++;
	memcpy(in_flight, umad, 64 + length);
	in_flight[64 + 3] = IB_MAD_METHOD_GET_RESPONSE;
	return 0;
}

int umad_poll(int, int) { return transport_calls++, 0; }

int umad_recv(int, void *umad, int *length, int)
{
	transport_calls++;
	memcpy(umad, in_flight, 64 + *length);
	return 0;
}

extern void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *malloc(size_t size) { return allocations++, __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return allocations++, __libc_calloc(count, size); }
void *realloc(void *old, size_t size) { return allocations++, __libc_realloc(old, size); }

struct side {
	void *library;
	struct ibmad_port *port;
};

static uint8_t data[256], umad[64 + 256];
static char text[4096];
static int narrow_fields[IB_PORT_LAST_F], narrow_count;

/* Each of these workloads makes about `count` calls, and returns how many it made. */
static long get_fields(struct side side, long count)
{
	__auto_type get = FROM(side.library, mad_get_field);
	for (long round = 0; round < count / narrow_count; round++)
		for (int i = 0; i < narrow_count; i++)
			get(data, 0, narrow_fields[i]);
	return count / narrow_count * narrow_count;
}

static long set_fields(struct side side, long count)
{
	__auto_type set = FROM(side.library, mad_set_field);
	for (long round = 0; round < count / narrow_count; round++)
		for (int i = 0; i < narrow_count; i++)
			set(umad, 0, narrow_fields[i], round & 1);
	return count / narrow_count * narrow_count;
}

static long build_packets(struct side side, long count)
{
	__auto_type build = FROM(side.library, mad_build_pkt);
	ib_portid_t to = { .drpath = { 3, { 0, 1, 17, 5 }, 0xffff, 0xffff } };
	ib_rpc_t rpc = { IB_SMI_DIRECT_CLASS, IB_MAD_METHOD_GET, { IB_ATTR_PORT_INFO, 1 }, .dataoffs = 64, .datasz = 64, .trid = 1 };
	for (long i = 0; i < count; i++)
		build(umad, &rpc, &to, NULL, data);
	return count;
}

static long dump(ib_mad_dump_fn *dumper, long count)
{
	for (long i = 0; i < count; i++)
		dumper(text, sizeof text, data, sizeof data);
	return count;
}

static long dump_port_info(struct side side, long count) { return dump(FROM(side.library, mad_dump_portinfo), count); }
static long dump_counters(struct side side, long count) { return dump(FROM(side.library, mad_dump_perfcounters_ext), count); }

static void query(struct side side, long count)
{
	__auto_type ask = FROM(side.library, pma_query_via);
	ib_portid_t to = { .lid = 5 };
	allocations = transport_calls = 0;
	for (long i = 0; i < count; i++)
		CHECK(ask(umad, &to, 1, 0, IB_GSI_PORT_COUNTERS_EXT, side.port));
}

static struct side open_side(const char *path)
{
	void *library = load(path);
	return (struct side){ library, FROM(library, mad_rpc_open_port)(NULL, 0, (int[]){ IB_PERFORMANCE_CLASS }, 1) };
}

static void compare(const char *name, const struct side sides[2], long (*run)(struct side, long), long count, double goal)
{
	double times[2][ROUNDS], ratios[ROUNDS];
	for (int round = 0; round < ROUNDS; round++) {
		for (int side = 0; side < 2; side++) {
			double began = seconds();
			long calls = run(sides[side], count);
			times[side][round] = (seconds() - began) / calls * 1e9;
		}
		ratios[round] = times[0][round] / times[1][round];
	}
	double ratio = median(ratios, ROUNDS);
	printf("%-28s C %8.1f ns, ours %7.1f ns: %5.2fx as fast (goal %.2fx: %s)\n", name, median(times[0], ROUNDS),
	       median(times[1], ROUNDS), ratio, goal, verdict(ratio >= goal));
}

int main(int argc, char **argv)
{
	CHECK(argc == 3);
	struct side sides[2] = { open_side(argv[1]) };
	if (argv[2][0] == '-') {
		query(sides[0], atol(argv[2] + 1));
		printf("%ld allocations, %ld calls of libibumad\n", allocations, transport_calls);
		return 0;
	}
	sides[1] = open_side(argv[2]);
	for (int field = IB_PORT_FIRST_F; field < IB_PORT_LAST_F; field++)
		if (field != IB_PORT_MKEY_F && field != IB_PORT_GID_PREFIX_F)
			narrow_fields[narrow_count++] = field;
	compare("mad_get_field", sides, get_fields, 200000, 1);
	compare("mad_set_field", sides, set_fields, 200000, 1);
	compare("mad_build_pkt", sides, build_packets, 30000, 2);

	/* The dump is timed on the PortInfo of an active 4X EDR port of an adapter. */
	unsigned port_info[][2] = { { IB_PORT_LID_F, 517 }, { IB_PORT_SMLID_F, 1 }, { IB_PORT_CAPMASK_F, 0x2651e848 }, { IB_PORT_LOCAL_PORT_F, 1 },
		{ IB_PORT_LINK_WIDTH_ENABLED_F, 3 }, { IB_PORT_LINK_WIDTH_SUPPORTED_F, 3 }, { IB_PORT_LINK_WIDTH_ACTIVE_F, 2 },
		{ IB_PORT_LINK_SPEED_SUPPORTED_F, 7 }, { IB_PORT_STATE_F, 4 }, { IB_PORT_PHYS_STATE_F, 5 }, { IB_PORT_LINK_DOWN_DEF_F, 2 },
		{ IB_PORT_LINK_SPEED_ACTIVE_F, 4 }, { IB_PORT_LINK_SPEED_ENABLED_F, 7 }, { IB_PORT_NEIGHBOR_MTU_F, 5 }, { IB_PORT_VL_CAP_F, 4 },
		{ IB_PORT_MTU_CAP_F, 5 }, { IB_PORT_OPER_VLS_F, 4 }, { IB_PORT_GUID_CAP_F, 32 }, { IB_PORT_SUBN_TIMEOUT_F, 18 },
		{ IB_PORT_LINK_SPEED_EXT_ACTIVE_F, 2 }, { IB_PORT_LINK_SPEED_EXT_SUPPORTED_F, 3 }, { IB_PORT_LINK_SPEED_EXT_ENABLED_F, 3 } };
	for (size_t i = 0; i < COUNT(port_info); i++)
		FROM(sides[0].library, mad_set_field)(data, 0, port_info[i][0], port_info[i][1]);
	compare("mad_dump_portinfo", sides, dump_port_info, 1000, 4);
	/* The counters get values of every length, since the time to print one depends on its digits. */
	for (int word = 1; word < 24; word++)
		((uint64_t *)data)[word] = htonll(random64() >> below(64));
	compare("mad_dump_perfcounters_ext", sides, dump_counters, 1000, 4);
	return 0;
}
