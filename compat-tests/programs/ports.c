/* On the fake: what belongs to a port. */
#include "check.h"

#include "fake_umad.h"

static struct fake_packet last;
static uint8_t last_mad[256];
static int sends;

static void answer(const struct fake_packet *sent)
{
	last = *sent;
	memcpy(last_mad, sent->mad, 256);
	sends++;
	if (ntohs(sent->addr.lid) == 99)
		fake_bounce(sent);
	else
		fake_answer(sent, 0, 0);
}

SCENARIO(two_ports_keep_their_own_agents_timeouts_and_keys)
{
	struct ibmad_port *ports[] = { mad_rpc_open_port("rxe0", 1, (int[]){ 0x01, 0x04 }, 2),
				       mad_rpc_open_port("rxe1", 1, (int[]){ 0x03, 0x01 }, 2) };
	uint8_t data[192] = { 0 };
	for (int i = 0; i < 2; i++) {
		mad_rpc_set_timeout(ports[i], 5000 + i);
		mad_rpc_set_retries(ports[i], 4 + i);
		smp_mkey_set(ports[i], 0xa0 + i);
	}
	for (int i = 0; i < 2; i++) {
		sends = 0;
		FAILS(smp_query_via(data, &(ib_portid_t){ .lid = 99 }, 0x15, 0, 0, ports[i]), NULL, ETIMEDOUT);
		CHECK(last.port == mad_rpc_portid(ports[i]) && last.agent == i && last.timeout_ms == 5000 + i);
		CHECK(sends == 4 + i && last_mad[31] == 0xa0 + i);
	}
	FAILS(pma_query_via(data, &(ib_portid_t){ .lid = 9 }, 1, 0, 0x12, ports[1]), NULL, EINVAL);
	mad_rpc_close_port(ports[1]);
	CHECK(pma_query_via(data, &(ib_portid_t){ .lid = 9 }, 1, 0, 0x12, ports[0]));
}

SCENARIO(each_half_of_a_pair_is_a_port)
{
	struct ibmad_ports_pair *pair = mad_rpc_open_port2(NULL, 0, (int[]){ 0x81, 0x04 }, 2, 1);
	CHECK(pair && !strcmp(pair->smi.ca_name, "rxe0") && !strcmp(pair->gsi.ca_name, "rxe0"));
	EQUAL(fake_open_ports(), 2);
	mad_rpc_close_port(pair->smi.port);
	CHECK(pma_query_via(guarded(192), &(ib_portid_t){ .lid = 9 }, 1, 0, 0x12, pair->gsi.port));
	EQUAL(fake_open_ports(), 1);
}

int main(int argc, char **argv)
{
	fake.fabric = answer;
	return run_scenario(argc, argv);
}
