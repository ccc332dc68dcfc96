/*
 * Usage: buffers DUMPER...
 *
 * Runs each named dumper and each field with every size of text buffer. The buffers and the values
 * end at a guard page, so that an access past their end crashes the program.
 */
#define _GNU_SOURCE
#include "check.h"

#include <dlfcn.h>

enum { ROOMY = 4096, MARK = 0x7f };
static char *text_end;
static uint8_t *value_end;

/*
 * Runs `dump` with each buffer size from -1 to `most`. Checks that the text is terminated and that
 * the byte before the buffer is unchanged.
 */
#define AT_EVERY_SIZE(most, dump) \
	for (int size = -1; size <= (int)(most); size++) { \
		int room = size < 0 ? 0 : size; \
		char *text = (char *)memset(text_end - room - 1, MARK, room + 1) + 1; \
		dump; \
		CHECK(text[-1] == MARK && (!room || memchr(text, 0, room))); \
	}

static void sweep_dumper(const char *name, int byte)
{
	ib_mad_dump_fn *dumper = (ib_mad_dump_fn *)dlsym(RTLD_DEFAULT, name);
	char whole[ROOMY];
	dumper(whole, ROOMY, memset(value_end - 256, byte, 256), 64);
	CHECK(strlen(whole) < ROOMY - 40);
	AT_EVERY_SIZE(strlen(whole) + 40, dumper(text, size, value_end - 256, 64); CHECK(!room || !strncmp(text, whole, strlen(text) - !!*text)));
	CHECK(!strcmp(text_end - strlen(whole) - 40, whole));
	if (strstr("mad_dump_string mad_dump_nodedesc mad_dump_array mad_dump_vlarbitration", name))
		for (int valsz = 0; valsz <= 64; valsz++)
			dumper(whole, ROOMY, value_end - valsz, valsz);
}

static void sweep_field(int field, int byte)
{
	uint8_t ones[256], changed[256] = { 0 }, value[256];
	int end = 256;
	mad_decode_field(memset(ones, 0xff, 256), field, value);
	mad_encode_field(changed, field, value);
	while (end && !changed[end - 1])
		end--;
	/* The buffer ends with the field's last byte. */
	uint8_t *attribute = memset(value_end - end, byte, end);
	mad_decode_field(attribute, field, value);
	mad_encode_field(attribute, field, value);
	mad_set_field(attribute, 0, field, mad_get_field(attribute, 0, field));
	AT_EVERY_SIZE(120, mad_dump_val(field, text, size, value));
	AT_EVERY_SIZE(120, EQUAL(!mad_dump_field(field, text, size, value), size <= 32 || !end));
	AT_EVERY_SIZE(80, mad_dump_fields(text, size, attribute, 0, field, field + 1));
}

int main(int argc, char **argv)
{
	ib_portid_t longest = { .lid = 0xbfff, .drpath.cnt = 63, .grh_present = 1 };
	text_end = (char *)guarded(ROOMY + 1) + ROOMY + 1;
	value_end = (uint8_t *)guarded(256) + 256;
	for (int i = 0; i < 3; i++) {
		int byte = (int[]){ 0, 'A', 0xff }[i];
		for (int dumper = 1; dumper < argc; dumper++)
			sweep_dumper(argv[dumper], byte);
		for (int field = 1; field < IB_FIELD_LAST_; field++)
			sweep_field(field, byte);
	}
	memset(longest.drpath.p, 0xff, 64);
	memset(longest.gid, 0xff, 16);
	AT_EVERY_SIZE(300, drpath2str(&longest.drpath, text, room));
	EQUAL(strlen(portid2str(&longest)), 333);
	puts("passed");
	return 0;
}
