/* Reads a library's soname, version nodes and symbols from its ELF sections (elf(5), and "Symbol Versioning" in the LSB). */
#include "exports.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The linker gives this name to the ELF header of this very program. */
extern const ElfW(Ehdr) __ehdr_start;

/* The top bit of a version index only says that the version is not the symbol's default one. */
enum { VERSION_INDEX_MASK = 0x7fff };

static const char not_a_library[] = "it is not an ELF library for this program's architecture";
static const char damaged[] = "its ELF sections are missing or damaged";

/* Returns null unless the range lies within the file and is aligned. */
static const void *range(const struct exports *exports, size_t offset, size_t size, size_t alignment)
{
	bool fits = offset <= exports->file_size && size <= exports->file_size - offset && offset % alignment == 0;
	return fits ? (const char *)exports->file + offset : NULL;
}

#define ARRAY_AT(exports, type, offset, size) ((const type *)range(exports, offset, size, _Alignof(type)))

static const ElfW(Shdr) *section_at(const struct exports *exports, size_t index)
{
	const ElfW(Ehdr) *header = exports->file;
	const ElfW(Shdr) *sections = ARRAY_AT(exports, ElfW(Shdr), header->e_shoff, header->e_shnum * sizeof *sections);
	return sections && index < header->e_shnum ? &sections[index] : NULL;
}

static const ElfW(Shdr) *section_of_type(const struct exports *exports, unsigned type)
{
	const ElfW(Shdr) *section;
	for (size_t i = 0; (section = section_at(exports, i)) && section->sh_type != type; i++)
		;
	return section;
}

/* Returns a name from the string table that `section` links to, or null if it does not end within that table. */
static const char *name_at(const struct exports *exports, const ElfW(Shdr) *section, size_t offset)
{
	const ElfW(Shdr) *table = section_at(exports, section->sh_link);
	const char *names = table ? ARRAY_AT(exports, char, table->sh_offset, table->sh_size) : NULL;
	return names && offset < table->sh_size && memchr(names + offset, 0, table->sh_size - offset) ? names + offset : NULL;
}

static bool read_soname(struct exports *exports)
{
	const ElfW(Shdr) *section = section_of_type(exports, SHT_DYNAMIC);
	const ElfW(Dyn) *entries = section ? ARRAY_AT(exports, ElfW(Dyn), section->sh_offset, section->sh_size) : NULL;
	exports->soname = "";
	for (size_t i = 0; entries && i < section->sh_size / sizeof *entries; i++)
		if (entries[i].d_tag == DT_SONAME)
			exports->soname = name_at(exports, section, entries[i].d_un.d_val);
	return entries && exports->soname;
}

/* Also fills `node_by_index`, since a symbol refers to its node by an index. */
static bool read_nodes(struct exports *exports, const char **node_by_index)
{
	const ElfW(Shdr) *section = section_of_type(exports, SHT_GNU_verdef);
	if (!section)
		return true;
	if (section->sh_info > VERSION_INDEX_MASK || !(exports->nodes = calloc(section->sh_info, sizeof *exports->nodes)))
		return false;
	for (size_t i = 0, offset = section->sh_offset; i < section->sh_info; i++) {
		const ElfW(Verdef) *node = ARRAY_AT(exports, ElfW(Verdef), offset, sizeof *node);
		const ElfW(Verdaux) *label = node ? ARRAY_AT(exports, ElfW(Verdaux), offset + node->vd_aux, sizeof *label) : NULL;
		const char *name = label ? name_at(exports, section, label->vda_name) : NULL;
		if (!name)
			return false;
		/* The base entry stands for the file itself, and no program asks for it. */
		if (!(node->vd_flags & VER_FLG_BASE))
			exports->nodes[exports->node_count++] = node_by_index[node->vd_ndx & VERSION_INDEX_MASK] = name;
		offset += node->vd_next;
	}
	return true;
}

/* Linkers add a symbol for each version node, and older ones also export some markers. No program needs either kind. */
static bool is_made_by_linker(const struct exports *exports, const char *name)
{
	static const char *const markers[] = { "_init", "_fini", "_edata", "_end", "__bss_start", "__bss_start__", "__bss_end__", "_bss_end__", "__end__" };
	for (size_t i = 0; i < sizeof markers / sizeof *markers; i++)
		if (!strcmp(name, markers[i]))
			return true;
	return has_node(exports, name);
}

static bool read_symbols(struct exports *exports, const char **node_by_index)
{
	const ElfW(Shdr) *section = section_of_type(exports, SHT_DYNSYM), *versions = section_of_type(exports, SHT_GNU_versym);
	const ElfW(Sym) *symbols = section ? ARRAY_AT(exports, ElfW(Sym), section->sh_offset, section->sh_size) : NULL;
	size_t count = symbols ? section->sh_size / sizeof *symbols : 0;
	const ElfW(Half) *indices = versions ? ARRAY_AT(exports, ElfW(Half), versions->sh_offset, count * sizeof *indices) : NULL;
	if (!count || (versions && !indices) || !(exports->symbols = calloc(count, sizeof *exports->symbols)))
		return false;
	for (size_t i = 0; i < count; i++) {
		const char *name = name_at(exports, section, symbols[i].st_name);
		if (!name)
			return false;
		/* The ELF32 macros also fit the 64-bit format, which packs st_info in the same way. */
		if (symbols[i].st_shndx == SHN_UNDEF || ELF32_ST_BIND(symbols[i].st_info) == STB_LOCAL || is_made_by_linker(exports, name))
			continue;
		exports->symbols[exports->symbol_count++] = (struct symbol){
			.name = name,
			.node = indices ? node_by_index[indices[i] & VERSION_INDEX_MASK] : NULL,
			.data_size = ELF32_ST_TYPE(symbols[i].st_info) == STT_OBJECT ? symbols[i].st_size : 0,
		};
	}
	return true;
}

static const char *read_sections(struct exports *exports)
{
	const ElfW(Ehdr) *header = exports->file;
	/* The bytes before EI_VERSION are the magic number, the word size and the byte order. */
	if (memcmp(header->e_ident, __ehdr_start.e_ident, EI_VERSION) || header->e_machine != __ehdr_start.e_machine || header->e_type != ET_DYN)
		return not_a_library;
	const char **node_by_index = calloc(VERSION_INDEX_MASK + 1, sizeof *node_by_index);
	if (!node_by_index)
		return strerror(errno);
	bool is_sound = read_soname(exports) && read_nodes(exports, node_by_index) && read_symbols(exports, node_by_index);
	free(node_by_index);
	return is_sound ? NULL : damaged;
}

static const char *map_file(int descriptor, struct exports *exports)
{
	struct stat status;
	if (fstat(descriptor, &status))
		return strerror(errno);
	if (!S_ISREG(status.st_mode) || status.st_size < (off_t)sizeof __ehdr_start)
		return not_a_library;
	void *file = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
	if (file == MAP_FAILED)
		return strerror(errno);
	*exports = (struct exports){ .file = file, .file_size = status.st_size };
	return NULL;
}

const char *read_exports(const char *path, struct exports *exports)
{
	*exports = (struct exports){ 0 };
	/* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
	int descriptor = open(path, O_RDONLY | O_NONBLOCK);
	if (descriptor < 0)
		return strerror(errno);
	const char *cause = map_file(descriptor, exports) ?: read_sections(exports);
	close(descriptor);
	if (cause)
		free_exports(exports);
	return cause;
}

void free_exports(struct exports *exports)
{
	if (exports->file)
		munmap(exports->file, exports->file_size);
	free(exports->nodes);
	free(exports->symbols);
	*exports = (struct exports){ 0 };
}

bool has_node(const struct exports *exports, const char *node)
{
	for (size_t i = 0; i < exports->node_count; i++)
		if (!strcmp(exports->nodes[i], node))
			return true;
	return false;
}

const struct symbol *find_symbol(const struct exports *exports, const char *name, const char *node)
{
	for (size_t i = 0; i < exports->symbol_count; i++) {
		const struct symbol *symbol = &exports->symbols[i];
		if (!strcmp(symbol->name, name) && (!node || (symbol->node && !strcmp(symbol->node, node))))
			return symbol;
	}
	return NULL;
}
