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

SCENARIO(an_attribute_that_no_dumper_shows_whole_is_unknown)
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
