/* These scenarios run on the fake libibumad. They test the calls that the C library no longer has. */
#define _GNU_SOURCE
#include "check.h"

#include <dlfcn.h>

#include "fake_umad.h"

static struct fake_packet last;
static uint8_t last_mad[256];

static void answer(const struct fake_packet *sent)
{
	last = *sent;
	memcpy(last_mad, sent->mad, 256);
	fake_answer(sent, 0, 0);
}

/* Gives the function that the library exports if is_export is true, and otherwise the header's inline function of that name. */
#define FROM(is_export, name) ((is_export) ? LOOKED_UP(name) : name)

#define RETIRED(name, method, attribute, ...) \
	for (int way = 0; way < 3; way++) { \
		ib_portid_t to = { .lid = 9 }; \
		CHECK(way ? FROM(is_export, name##_via)(data, &to, 7, ##__VA_ARGS__, 4321, way == 1 ? port : NULL) : \
			    FROM(is_export, name)(data, &to, 7, ##__VA_ARGS__, 4321)); \
		EQUAL(last.port, way == 1 ? mad_rpc_portid(port) : madrpc_portid()); \
		CHECK(last.timeout_ms == 4321 && last_mad[1] == 4 && last_mad[3] == method && last_mad[17] == attribute); \
		CHECK(last_mad[65] == 7 && to.qp == 1 && to.qkey == IB_DEFAULT_QP1_QKEY && (method == 1 || last_mad[67] == 0x42)); \
		CHECK(!way || !memcmp(first_data, last_mad + 64, sizeof first_data)); \
		memcpy(first_data, last_mad + 64, sizeof first_data); \
	}

static int classes[] = { 0x81, 0x03, 0x04 };

static void make_retired_calls(bool is_export)
{
	struct ibmad_port *port = mad_rpc_open_port(NULL, 0, classes, 3);
	uint8_t *data = guarded(256), first_data[192];
	madrpc_init(NULL, 0, classes, 3);
	RETIRED(perf_classportinfo_query, 1, 0x01);
	RETIRED(port_performance_query, 1, 0x12);
	RETIRED(port_performance_ext_query, 1, 0x1d);
	RETIRED(port_samples_control_query, 1, 0x10);
	RETIRED(port_samples_result_query, 1, 0x11);
	RETIRED(port_performance_reset, 2, 0x12, 0x50042);
	RETIRED(port_performance_ext_reset, 2, 0x1d, 0x1230042);
	EQUAL(FROM(is_export, mad_agent_class)(mad_class_agent(0x04)), 0x04);
	EQUAL(FROM(is_export, mad_agent_class)(17), -1);
}

SCENARIO(retired_calls_in_the_header) { make_retired_calls(false); }

SCENARIO(retired_calls_work_again)
{
	struct ibmad_port *port = mad_rpc_open_port(NULL, 0, classes, 3);
	ib_portid_t to = { .lid = 9 }, sm = { .lid = 8 };
	make_retired_calls(true);
	EQUAL(ib_resolve_guid(&to, &(uint64_t){ 0x77 }, &sm, 1234), 0);
	CHECK(last.timeout_ms == 1234 && last_mad[17] == 0x35 && last_mad[56 + 23] == 0x77);
	madrpc_set_timeout(250);
	EQUAL(madrpc_def_timeout(), 250);
	EQUAL(mad_register_port_client(mad_rpc_portid(port), 0x21, 0), 3);
}

int main(int argc, char **argv)
{
	fake.fabric = answer;
	return run_scenario(argc, argv);
}
