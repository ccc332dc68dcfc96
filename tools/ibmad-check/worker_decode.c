/* What a library makes of an attribute's bytes: its text, and the value of each field. Nothing is sent. */
#include "worker.h"

static void append_dump(struct answer *answer, ib_mad_dump_fn *dump, uint8_t *data)
{
	char text[8192] = "";
	dump(text, sizeof text, data, IB_PC_DATA_SZ);
	append_text(answer, "%s\n", text);
}

static void append_fields(struct answer *answer, enum MAD_FIELDS first, enum MAD_FIELDS end, uint8_t *data)
{
	for (enum MAD_FIELDS field = first; field < end; field++)
		append_text(answer, "%s: %" PRIu32 "\n", lib.mad_field_name(field), lib.mad_get_field(data, 0, field));
}

static void append_wide_fields(struct answer *answer, enum MAD_FIELDS first, enum MAD_FIELDS end, uint8_t *data)
{
	for (enum MAD_FIELDS field = first; field < end; field++)
		append_text(answer, "%s: %" PRIu64 "\n", lib.mad_field_name(field), lib.mad_get_field64(data, 0, field));
}

void decode(const struct question *question, struct answer *answer)
{
	uint8_t data[IB_MAD_SIZE] = { 0 };
	memcpy(data, question->data, sizeof question->data);
	if (question->source == COUNTERS && question->attribute == IB_GSI_PORT_COUNTERS) {
		append_dump(answer, lib.mad_dump_perfcounters, data);
		append_fields(answer, IB_PC_FIRST_F, IB_PC_LAST_F, data);
	} else if (question->source == COUNTERS && question->attribute == IB_GSI_PORT_COUNTERS_EXT) {
		append_dump(answer, lib.mad_dump_perfcounters_ext, data);
		append_wide_fields(answer, IB_PC_EXT_XMT_BYTES_F, IB_PC_EXT_LAST_F, data);
	} else if (question->source == SMP && question->attribute == IB_ATTR_NODE_INFO) {
		append_dump(answer, lib.mad_dump_nodeinfo, data);
		append_fields(answer, IB_NODE_FIRST_F, IB_NODE_SYSTEM_GUID_F, data);
		append_wide_fields(answer, IB_NODE_SYSTEM_GUID_F, IB_NODE_PARTITION_CAP_F, data);
		append_fields(answer, IB_NODE_PARTITION_CAP_F, IB_NODE_LAST_F, data);
	} else if (question->source == SMP && question->attribute == IB_ATTR_PORT_INFO) {
		append_dump(answer, lib.mad_dump_portinfo, data);
		append_wide_fields(answer, IB_PORT_FIRST_F, IB_PORT_LID_F, data);
		append_fields(answer, IB_PORT_LID_F, IB_PORT_LAST_F, data);
	} else if (question->source == SMP && question->attribute == IB_ATTR_SWITCH_INFO) {
		append_dump(answer, lib.mad_dump_switchinfo, data);
		append_fields(answer, IB_SW_FIRST_F, IB_SW_LAST_F, data);
	}
}
