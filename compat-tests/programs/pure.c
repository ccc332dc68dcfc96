/*
 * Usage: pure FIELD_COUNT DUMPER...
 *
 * Gives seeded random values and edge values to the calls that need no port, and prints their
 * results.
 */
#define _GNU_SOURCE
#include "probe.h"

#include <dlfcn.h>

enum { ROUNDS = 12, DATA = 288, ROOMY = 4096 };

/* These are the sizes of the text buffers in smpquery, saquery, perfquery, ibportstate, ibccquery and other tools. */
static const int tool_sizes[] = { 64, 256, 300, 1024, 1280, 1536, 2048, 2300 };

static void fill(void *data, int round)
{
	if (round < 2)
		memset(data, round ? 0xff : 0, DATA);
	else
		scramble(data, DATA);
}

static void show_change(const char *key, const uint8_t *before, const uint8_t *after)
{
	printf("%s", key);
	for (int i = 0; i < DATA; i++)
		if (before[i] != after[i])
			printf(" %d:%02x", i, after[i]);
	printf("\n");
}

#define CHANGE(key, call) (memcpy(copy, data, DATA), call, show_change(key, data, copy))

static void probe_field(int field, int round)
{
	uint8_t data[DATA], copy[DATA], value[DATA] = { 0 };
	char text[ROOMY];
	int base = round < 4 ? 0 : below(12);
	fill(data, round);
	CASE("field/%s/%d/%d", mad_field_name(field), field, round);
	printf("get %x\n", mad_get_field(data, base, field));
	memset(copy, 0, DATA);
	mad_get_array(data, base, field, copy);
	show_bytes("array", copy, 220);
	mad_decode_field(data, field, value);
	show_bytes("decoded", value, 220);
	if (!*mad_field_name(field))
		return;
	printf("get64 %" PRIx64 "\n", mad_get_field64(data, base, field));
	show_text("val", mad_dump_val(field, text, sizeof text, value));
	show_text("line", mad_dump_field(field, text, sizeof text, value));
	for (int size = 32; size <= 35 && round == 2 && strlen(text) < 50; size++)
		show_text("cut", mad_dump_field(field, (char[ROOMY]){ 0 }, size, value));
	if (round == 0)
		printf("printed %d\n", mad_print_field(field, field % 2 ? NULL : "Name", value));

	uint32_t in_range = mad_get_field(data, 0, field);
	fill(data, round ^ 1);
	CHANGE("set", mad_set_field(copy, base, field, in_range));
	CHANGE("set_wide", mad_set_field(copy, 0, field, 0xffffffff));
	CHANGE("set64", mad_set_field64(copy, base, field, random64()));
	CHANGE("set_array", mad_set_array(copy, base, field, value));
	CHANGE("encode", mad_encode_field(copy, field, value));
}

static void probe_dumper(const char *name)
{
	ib_mad_dump_fn *dumper = (ib_mad_dump_fn *)dlsym(RTLD_DEFAULT, name);
	uint64_t data[DATA / 8];
	char text[2 * ROOMY];
	if (!dumper)
		return;
	dumper(text, ROOMY, memset(data, 0, DATA), 4);
	bool is_attribute = strstr(text, ":..");
	random_state = 2;
	for (int round = 0; round < (is_attribute ? 40 : 330); round++) {
		fill(data, round);
		if (round >= 40)
			data[0] = round < 298 ? round - 40u : 1u << (round - 298);
		int size = is_attribute ? 1 : round < 30 ? round % 10 : round < 40 ? 64 : 4;
		CASE("%s/%d/%d", name, size, round);
		memset(text, 0, sizeof text);
		dumper(text, ROOMY, data, size);
		show_text("text", text);
		for (size_t i = 0; is_attribute && round < 8 && i < COUNT(tool_sizes); i++) {
			CASE("%s/in %d/%d", name, tool_sizes[i], round);
			dumper(text, tool_sizes[i], data, size);
			show_text("text", text);
		}
	}
}

static void probe_address(int round)
{
	ib_portid_t address = { 0 };
	char text[300];
	CASE("address/%d", round);
	address.lid = below(3) ? (int)below(0x10000) : -(int)below(2);
	address.grh_present = below(2);
	for (int i = below(8); i < 8; i++)
		scramble(address.gid + 2 * i, below(3) ? 2 : 0);
	if (!below(8))
		memcpy(memset(address.gid, 0, 10) + 10, "\xff\xff", 2);
	scramble(&address.drpath, sizeof address.drpath);
	address.drpath.cnt = below(3) ? below(60) : 0;
	show_text("text", portid2str(&address));
	show_text("path", drpath2str(&address.drpath, text, sizeof text));
	show_text("cut", drpath2str(&address.drpath, text, 1 + below(60)));
	printf("port %d\n", portid2portnum(&address));
}

static void probe_routes(void)
{
	char *routes[] = { "0", "0,1", "0,1,255", " 0, 1 ,\t2 ", "+0,+1", "00,010", "0,1,", "1,2,3,4,5,6,7,8,9", "", NULL };
	for (size_t i = 0; i < COUNT(routes); i++) {
		ib_dr_path_t path;
		scramble(&path, sizeof path);
		CASE("route/%zu", i);
		printf("result %d\n", str2drpath(&path, routes[i], (int)(i % 4) - 1, i % 2 * 77));
		show_bytes("path", &path, sizeof path);
	}
}

int main(int argc, char **argv)
{
	uint8_t data[DATA];
	char text[ROOMY];
	start_transcript();
	for (int round = 0; round < 300; round++)
		probe_address(round);
	probe_routes();
	for (int size = 0; size < 50; size++) {
		CASE("xdump/%d", size);
		fill(data, 2);
		xdump(stdout, size % 2 ? NULL : "bytes\n", data, size);
		mad_dump_fields(text, sizeof text, data, 0, IB_NODE_FIRST_F + size % 4, IB_NODE_LAST_F - size % 5);
		show_text("fields", text);
	}
	for (int field = 0; field < atoi(argv[1]); field++)
		for (int round = 0; round < ROUNDS; round++) {
			random_state = field * ROUNDS + round;
			probe_field(field, round);
		}
	for (int i = 2; i < argc; i++)
		probe_dumper(argv[i]);
	return 0;
}
