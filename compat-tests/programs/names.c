/* Fields and statuses by name. `names CLASS ATTRIBUTE DUMPER` prints an attribute's dump, then its fields. */
#define _GNU_SOURCE
#include <dlfcn.h>

#include "check.h"

SCENARIO(labels_are_found_as_people_type_them)
{
	const char *spellings[] = { "PortXmitData", "portxmitdata", " PORTXMITDATA\r\n" };
	for (size_t i = 0; i < COUNT(spellings); i++) {
		EQUAL(madx_field_find(IB_PERFORMANCE_CLASS, IB_GSI_PORT_COUNTERS, spellings[i]), IB_PC_XMT_BYTES_F);
		EQUAL(madx_field_find(IB_PERFORMANCE_CLASS, IB_GSI_PORT_COUNTERS_EXT, spellings[i]), IB_PC_EXT_XMT_BYTES_F);
	}
	EQUAL(madx_field_find(IB_SMI_DIRECT_CLASS, IB_ATTR_NODE_DESC, "NodeDesc"), IB_NODE_DESC_F);
	FAILS(madx_field_find(IB_PERFORMANCE_CLASS, IB_GSI_PORT_COUNTERS, "PortXmit"), -1, ENOENT);
	FAILS(madx_field_find(IB_PERFORMANCE_CLASS, IB_GSI_PORT_COUNTERS, ""), -1, ENOENT);
	FAILS(madx_field_find(IB_SMI_CLASS, IB_GSI_PORT_COUNTERS, "PortXmitData"), -1, ENOENT);
}

SCENARIO(records_and_undumped_fields_are_found_in_their_attributes)
{
	struct { int class; unsigned attribute; int field; } cases[] = {
		{ IB_SMI_CLASS, IB_ATTR_PORT_INFO, IB_PORT_LINK_SPEED_EXT_ACTIVE_2_F },
		{ IB_SMI_DIRECT_CLASS, IB_ATTR_SMINFO, IB_SMINFO_STATE_F },
		{ IB_SMI_CLASS, IB_ATTR_GUID_INFO, IB_GI_GUID7_F },
		{ IB_SMI_CLASS, IB_ATTR_SLVL_TABLE, IB_SLTOVL_MAPPING_TABLE_F },
		{ IB_SMI_CLASS, IB_ATTR_VL_ARBITRATION, IB_VL_ARBITRATION_TABLE_F },
		{ IB_SMI_CLASS, IB_ATTR_LINEARFORWTBL, IB_LINEAR_FORW_TBL_F },
		{ IB_SMI_CLASS, IB_ATTR_MULTICASTFORWTBL, IB_MULTICAST_FORW_TBL_F },
		{ IB_SMI_CLASS, NOTICE, IB_NOTICE_TRAP_NUMBER_F },
		{ IB_SA_CLASS, IB_SA_ATTR_NOTICE, IB_NOTICE_DATA_144_CAPMASK_F },
		{ IB_SA_CLASS, IB_SA_ATTR_NODERECORD, IB_SA_NR_PORT_GUID_F },
		{ IB_SA_CLASS, IB_SA_ATTR_GUIDINFORECORD, IB_SA_GIR_BLOCKNUM_F },
		{ IB_SA_CLASS, IB_SA_ATTR_SERVICERECORD, IB_SA_SR_NAME_F },
		{ IB_SA_CLASS, IB_SA_ATTR_PATHRECORD, IB_SA_PR_SL_F },
		{ IB_SA_CLASS, IB_SA_ATTR_MCRECORD, IB_SA_MCM_MLID_F },
		{ IB_SA_CLASS, IB_SA_ATTR_MULTIPATH, IB_SA_MP_NSRC_F },
		{ IB_PERFORMANCE_CLASS, IB_GSI_PORT_EXT_SPEEDS_COUNTERS, IB_PESC_PORT_FEC_UNCORR_BLOCK_CTR_F },
		{ IB_CC_CLASS, IB_CC_ATTR_CONGESTION_LOG, IB_CC_CONGESTION_LOG_SWITCH_CURRENT_TIME_STAMP_F },
		{ IB_CC_CLASS, IB_CC_ATTR_SWITCH_PORT_CONGESTION_SETTING, IB_CC_SWITCH_PORT_CONGESTION_SETTING_ELEMENT_VALID_F },
		{ IB_CC_CLASS, IB_CC_ATTR_CA_CONGESTION_SETTING, IB_CC_CA_CONGESTION_ENTRY_CCTI_MIN_F },
		{ IB_CC_CLASS, IB_CC_ATTR_CONGESTION_CONTROL_TABLE, IB_CC_CONGESTION_CONTROL_TABLE_CCTI_LIMIT_F },
	};
	for (size_t i = 0; i < COUNT(cases); i++)
		EQUAL(madx_field_find(cases[i].class, cases[i].attribute, mad_field_name(cases[i].field)), cases[i].field);
	EQUAL(madx_field_find(IB_CC_CLASS, IB_CC_ATTR_CONGESTION_LOG, " ca.currenttimestamp"), IB_CC_CONGESTION_LOG_CA_CURRENT_TIMESTAMP_F);
	FAILS(madx_field_find(IB_CC_CLASS, IB_CC_ATTR_CONGESTION_LOG, "CA.PortMap"), -1, ENOENT);
	EQUAL(madx_field_at(IB_SA_CLASS, IB_SA_ATTR_NODERECORD, 0), IB_SA_NR_LID_F);
}

static bool is_found_anywhere(int field)
{
	const int classes[] = { IB_SMI_CLASS, IB_SA_CLASS, IB_PERFORMANCE_CLASS, IB_CC_CLASS };
	const char *layouts[] = { "", "RSFEC.", "CA." };
	char name[80];
	for (size_t layout = 0; layout < COUNT(layouts); layout++) {
		snprintf(name, sizeof name, "%s%s", layouts[layout], mad_field_name(field));
		for (size_t class = 0; class < COUNT(classes); class++)
			for (unsigned attribute = 0; attribute <= 0x40; attribute++)
				if (madx_field_find(classes[class], attribute ?: IB_ATTR_MLNX_EXT_PORT_INFO, name) == field)
					return true;
	}
	return false;
}

SCENARIO(every_field_outside_the_headers_is_found)
{
	for (int field = 0; field < IB_FIELD_LAST_; field++) {
		bool is_in_header = field <= IB_DRSMP_RPATH_F || (field >= IB_SA_RMPP_VERS_F && field <= IB_SA_RMPP_NEWWIN_F) ||
				    field == IB_VEND2_OUI_F || field == IB_VEND2_DATA_F || field == IB_CC_CCKEY_F;
		/* IB_GUID_GUID0_F is an older id for IB_GI_GUID0_F, with the same label and the same bits. */
		bool is_expected = madx_field_width(field) > 0 && !is_in_header && field != IB_GUID_GUID0_F;
		EQUAL(is_found_anywhere(field) ? field : -field, is_expected ? field : -field);
	}
}

SCENARIO(a_links_rate_is_decoded)
{
	uint8_t *own = guarded(64), *port0 = guarded(64), *mellanox = guarded(64);
	struct madx_rate rate = { .lanes = 99 };
	mad_set_field(own, 0, IB_PORT_STATE_F, 1);
	mad_set_field(own, 0, IB_PORT_LINK_WIDTH_ACTIVE_F, 16);
	mad_set_field(own, 0, IB_PORT_LINK_WIDTH_SUPPORTED_F, 19);
	mad_set_field(own, 0, IB_PORT_LINK_SPEED_SUPPORTED_F, 7);
	FAILS(madx_link_rate(own, NULL, NULL, &rate), -1, ENOLINK);
	mad_set_field(own, 0, IB_PORT_STATE_F, 2);
	FAILS(madx_link_rate(own, NULL, NULL, &rate), -1, EPROTO);
	EQUAL(rate.lanes, 99);

	mad_set_field(own, 0, IB_PORT_LINK_SPEED_ACTIVE_F, 4);
	mad_set_field(own, 0, IB_PORT_LINK_SPEED_EXT_ACTIVE_F, 8);
	mad_set_field(own, 0, IB_PORT_LINK_SPEED_EXT_SUPPORTED_F, 12);
	mad_set_field(own, 0, IB_PORT_LINK_SPEED_EXT_ACTIVE_2_F, 1);
	mad_set_field(own, 0, IB_PORT_LINK_SPEED_EXT_SUPPORTED_2_F, 1);
	mad_set_field(mellanox, 0, IB_MLNX_EXT_PORT_LINK_SPEED_ACTIVE_F, 1);
	mad_set_field(mellanox, 0, IB_MLNX_EXT_PORT_LINK_SPEED_SUPPORTED_F, 1);
	mad_set_field(port0, 0, IB_PORT_CAPMASK2_F, 0x0800);
	enum { OLD = MADX_SDR | MADX_DDR | MADX_QDR };
	struct { unsigned mask; uint8_t *mellanox; const char *name; unsigned speed, supported; uint64_t gigabits; } cases[] = {
		{ 0, NULL, "QDR", MADX_QDR, OLD, 16 },
		{ 0, mellanox, "FDR10", MADX_FDR10, OLD | MADX_FDR10, 20 },
		{ 0x4000, mellanox, "NDR", MADX_NDR, OLD | MADX_FDR10 | MADX_HDR | MADX_NDR, 200 },
		{ 0xc000, NULL, "XDR", MADX_XDR, OLD | MADX_HDR | MADX_NDR | MADX_XDR, 400 },
	};
	for (size_t i = 0; i < COUNT(cases); i++) {
		mad_set_field(port0, 0, IB_PORT_CAPMASK_F, cases[i].mask);
		EQUAL(madx_link_rate(own, port0, cases[i].mellanox, &rate), 0);
		CHECK(!strcmp(rate.speed_name, cases[i].name) && rate.bits_per_second == cases[i].gigabits * 1000000000);
		CHECK(rate.speed == cases[i].speed && rate.supported_speeds == cases[i].supported);
		CHECK(rate.lanes == 2 && rate.supported_lanes == (1 << 1 | 1 << 2 | 1 << 4));
	}
	mad_set_field(own, 0, IB_PORT_CAPMASK_F, 0x4000);
	CHECK(!madx_link_rate(own, NULL, NULL, &rate) && rate.speed == MADX_NDR);
}

SCENARIO(an_attribute_without_one_layout_has_no_list_of_fields)
{
	FAILS(madx_field_at(IB_CC_CLASS, IB_CC_ATTR_CONGESTION_LOG, 0), -1, ENOENT);
	FAILS(madx_field_at(IB_SMI_CLASS, CLASS_PORT_INFO, 0), -1, ENOENT);
	FAILS(madx_field_at(IB_SMI_CLASS, IB_ATTR_NODE_INFO, UINT32_MAX), -1, ENOENT);
	FAILS(madx_field_at(IB_SMI_CLASS, 0x10000 | IB_ATTR_NODE_INFO, 0), -1, EINVAL);
}

SCENARIO(every_field_is_read_from_just_its_bytes)
{
	uint8_t *end = (uint8_t *)guarded(256) + 256, whole[256];
	scramble(whole, sizeof whole);
	int read = 0;
	for (int field = 0; field < IB_FIELD_LAST_; field++) {
		uint64_t value = 7;
		int width = madx_field_width(field);
		EQUAL(width < 0, !*mad_field_name(field));
		if (width < 0 || width > 64) {
			FAILS(madx_field_get(whole, sizeof whole, field, &value), -1, width < 0 ? EINVAL : EOVERFLOW);
			continue;
		}
		size_t size = 0;
		for (; madx_field_get(memcpy(end - size, whole, size), size, field, &value); size++)
			CHECK(errno == EINVAL && value == 7 && size < sizeof whole);
		EQUAL(value, width > 32 ? mad_get_field64(whole, 0, field) : mad_get_field(whole, 0, field));
		read++;
	}
	CHECK(read == 595 && madx_field_width(IB_PORT_LMC_F) == 3 && madx_field_width(IB_NODE_DESC_F) == 512);
}

SCENARIO(statuses_have_names)
{
	struct { int class; uint32_t status; const char *part; } cases[] = {
		{ 4, 0, "success" }, { 0x81, 0x8000, "success" }, { 4, 1, "busy" }, { 4, 2, "redirect" }, { 4, 4, "version" },
		{ 4, 8, "unsupported method" }, { 0x81, 0x800c, "unsupported attribute" }, { 1, 0x1c, "invalid value" },
		{ 3, 0x100, "resources" }, { 3, 0x200, "invalid SA request" }, { 3, 0x300, "no records" }, { 3, 0x400, "too many" },
		{ 3, 0x500, "GID" }, { 3, 0x600, "components" }, { 3, 0x700, "denied" }, { 3, 0x800, "priority" },
		{ 4, 0x300, "specific to the class" }, { 3, 0x900, "unknown" }, { 4, 0x10, "unknown" }, { 4, 0x10000, "unknown" }, { -1, 1, "busy" },
	};
	for (size_t i = 0; i < COUNT(cases); i++)
		CHECK(strstr(madx_status_text(cases[i].class, cases[i].status), cases[i].part));
}

int main(int argc, char **argv)
{
	if (argc < 4)
		return run_scenario(argc, argv);
	int class = strtol(argv[1], NULL, 0), attribute = strtol(argv[2], NULL, 0), field;
	char text[4096];
	((ib_mad_dump_fn *)dlsym(RTLD_DEFAULT, argv[3]))(text, sizeof text, guarded(256), 256);
	printf("%s--\n", text);
	for (unsigned index = 0; (field = madx_field_at(class, attribute, index)) >= 0; index++) {
		EQUAL(madx_field_find(class, attribute, mad_field_name(field)), field);
		puts(mad_field_name(field));
	}
	EQUAL(errno, ENOENT);
	return 0;
}
