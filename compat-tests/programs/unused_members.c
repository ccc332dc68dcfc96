/*
 * Programs such as mstflint leave the members of a request's struct uninitialised if its class does
 * not use them. This program runs under valgrind, on the fake libibumad. It forbids all access to
 * those members, so that valgrind reports any call that reads one.
 */
#include "check.h"

#include <valgrind/memcheck.h>

#include "fake_umad.h"

#define FORBID(member) CHECK(VALGRIND_MAKE_MEM_NOACCESS(&(member), sizeof(member)))

enum { RANGE_1 = 0x0a, RANGE_2 = 0x32 };
static int classes[] = { IB_SMI_CLASS, IB_SA_CLASS, IB_PERFORMANCE_CLASS, IB_CC_CLASS, RANGE_1, RANGE_2 };
static struct ibmad_port *port;
static uint8_t data[IB_MAD_SIZE];

static void answer(const struct fake_packet *sent) { fake_answer(sent, 0, 0); }

/* Makes the calls that take an ib_rpc_t. A null `payload` makes requests without data. */
static void use_rpc(int class, void *payload)
{
	ib_rpc_cc_t *whole = malloc(sizeof *whole);
	ib_rpc_t *rpc = (ib_rpc_t *)whole;
	uint8_t mad[IB_MAD_SIZE];
	*whole = (ib_rpc_cc_t){ .mgtclass = class, .method = IB_MAD_METHOD_GET, .attr = { 0x11 }, .dataoffs = 64, .datasz = 64 };
	FORBID(whole->recsz);
	FORBID(whole->error);
	FORBID(*(class == IB_CC_CLASS ? &whole->mkey : &whole->cckey));
	if (class != IB_SA_CLASS)
		FORBID(whole->mask);
	if (class != RANGE_2)
		FORBID(whole->oui);
	if (!payload) {
		FORBID(whole->dataoffs);
		FORBID(whole->datasz);
	}

	CHECK(mad_rpc(port, rpc, LID(9), payload, payload) == payload && !errno);
	CHECK(mad_encode(mad, rpc, NULL, payload));
	struct madx_reply *reply = madx_call(port, rpc, LID(9), payload);
	CHECK(reply && !reply->error);
	madx_reply_free(reply);
	free(whole);
}

/* `oui` stays readable in range 1, since the compiler may load it there and then discard it. */
static void use_vendor_call(int class)
{
	ib_vendor_call_t *call = malloc(sizeof *call);
	*call = (ib_vendor_call_t){ .method = IB_MAD_METHOD_GET, .mgmt_class = class, .attrid = 0x11 };
	FORBID(call->rmpp);
	CHECK(ib_vendor_call_via(data, LID(9), call, port));
	free(call);
}

int main(void)
{
	fake.fabric = answer;
	CHECK(port = mad_rpc_open_port(NULL, 0, classes, COUNT(classes)));
	for (size_t i = 0; i < COUNT(classes); i++) {
		use_rpc(classes[i], data);
		use_rpc(classes[i], NULL);
	}
	use_vendor_call(RANGE_1);
	use_vendor_call(RANGE_2);
	mad_rpc_close_port(port);
	puts("passed");
	return 0;
}
