/* Usage: pa_request DEVICE LID PKEY_INDEX TIMEOUT_MS CLASS METHOD ATTRIBUTE. Sends one bare header through libibumad, and prints the status. */
#include <infiniband/umad.h>

#include "check.h"

int main(int argc, char **argv)
{
	enum { LID = 2, PKEY_INDEX, TIMEOUT_MS, CLASS, METHOD, ATTRIBUTE, WORDS, INTEL = 0x00066a };
	int word[WORDS], port = umad_open_port(argv[1], 1);
	CHECK(argc == WORDS && port >= 0);
	for (int i = LID; i < WORDS; i++)
		word[i] = strtol(argv[i], NULL, 0);

	uint32_t agent;
	EQUAL(umad_register2(port, &(struct umad_reg_attr){ .mgmt_class = word[CLASS], .mgmt_class_version = 0x80, .oui = INTEL }, &agent), 0);
	uint8_t umad[64 + 2048] = { [64] = 0x80, word[CLASS], 0x80, word[METHOD] }, *mad = umad_get_mad(umad);
	mad_set_field(mad, 0, IB_MAD_ATTRID_F, word[ATTRIBUTE]);
	mad_set_field(mad, 0, IB_VEND2_OUI_F, INTEL);
	umad_set_addr(umad, word[LID], 1, 0, IB_DEFAULT_QP1_QKEY);
	umad_set_pkey(umad, word[PKEY_INDEX]);
	EQUAL(umad_send(port, agent, umad, IB_SA_DATA_OFFS, word[TIMEOUT_MS], 0), 0);
	CHECK(umad_recv(port, umad, &(int){ 2048 }, -1) >= 0);
	umad_status(umad) ? puts("no answer") : printf("%#x\n", mad_get_field(mad, 0, IB_MAD_STATUS_F));
	return 0;
}
