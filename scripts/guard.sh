# shellcheck shell=sh
# Functions for the install scripts of the Debian package and the RPM. They keep our library from hiding
# a C library that offers more, since a program that needs the rest would no longer start.
# `make for-packages` puts a line before them that sets our_exports to list_exports' output for our library.
#
# They run before any file of the package is there, ibmad-check included, on hosts that have no binutils.
# So they read the ELF file with od and awk (elf(5), and "Symbol Versioning" in the LSB).

# Prints the file's architecture, and then a line for each version node and each symbol that it defines.
# It prints nothing for a file that is not ELF, and "unreadable" if it finds no symbol table.
list_exports() {
	od -An -v -tu1 "$1" | awk '
		function number(offset, size,    i, value) {
			for (i = 0; i < size; i++)
				value = value * 256 + byte[offset + (is_big_endian ? i : size - 1 - i)]
			return value
		}
		function name_at(section, offset,    name) {
			for (offset += start[names_of[section]]; byte[offset]; offset++)
				name = name sprintf("%c", byte[offset])
			return name
		}
		function read_sections(    i, header) {
			for (i = 0; i < number(36 + 3 * word, 2); i++) {
				header = number(24 + 2 * word, word) + i * number(34 + 3 * word, 2)
				section_of_type[number(header + 4, 4)] = i
				start[i] = number(header + 8 + 2 * word, word)
				end[i] = start[i] + number(header + 8 + 3 * word, word)
				names_of[i] = number(header + 8 + 4 * word, 4)
			}
		}
		function print_nodes(section,    entry, name, step) {
			for (entry = start[section]; entry < end[section]; entry += step) {
				# Index 1 stands for the file itself, and for symbols without a version.
				if (number(entry + 4, 2) > 1) {
					name = name_at(section, number(entry + number(entry + 12, 4), 4))
					suffix[number(entry + 4, 2)] = "@" name
					is_node[name] = 1
					print "version node " name
				}
				if (!(step = number(entry + 16, 4)))
					return
			}
		}
		function print_symbols(section, versions,    i, entry, info, name) {
			for (i = 0; (entry = start[section] + i * (8 + 2 * word)) < end[section]; i++) {
				info = entry + (word == 8 ? 4 : 12)
				name = name_at(section, number(entry, 4))
				# No program needs the local symbols, the undefined ones, or those that linkers add.
				if (byte[info] >= 16 && number(info + 2, 2) && !(name in is_node) && name !~ LINKERS_NAMES)
					print "symbol " name (versions ? suffix[number(start[versions] + 2 * i, 2) % 32768] : "")
			}
		}
		BEGIN {
			ELF_MAGIC = 2135247942; SHT_DYNSYM = 11; SHT_GNU_VERDEF = 1879048189; SHT_GNU_VERSYM = 1879048191
			LINKERS_NAMES = "^_+(init|fini|edata|end|bss_start|bss_end)_*$"
		}
		{
			for (field = 1; field <= NF; field++)
				byte[file_size++] = $field + 0
		}
		END {
			is_big_endian = 1
			if (number(0, 4) != ELF_MAGIC)
				exit
			word = 4 * byte[4]
			is_big_endian = byte[5] == 2
			print "architecture", byte[4], byte[5], number(18, 2)
			read_sections()
			symbols = section_of_type[SHT_DYNSYM]
			if (!symbols || end[symbols] > file_size) {
				print "unreadable"
				exit
			}
			print_nodes(section_of_type[SHT_GNU_VERDEF])
			print_symbols(symbols, section_of_type[SHT_GNU_VERSYM])
		}'
}

# Prints what the library in the file defines and ours does not. A library of another architecture is no rival.
list_missing() {
	list_exports "$1" | OURS=${our_exports:?} awk '
		BEGIN {
			for (i = split(ENVIRON["OURS"], lines, "\n"); i; i--) {
				# A program that asks for no version of a symbol accepts any.
				split(lines[i], parts, "@")
				is_ours[lines[i]] = is_ours[parts[1]] = 1
			}
		}
		NR == 1 { is_rival = $0 in is_ours }
		is_rival && !($0 in is_ours) { print "  " ($0 == "unreadable" ? "(its symbols cannot be read)" : $0) }'
}

# Prints every C library in the loader's folders. The loader's cache may be out of date during an upgrade.
list_c_libraries() {
	ldconfig -vNX 2>/dev/null | awk -F: '/^\// { print $1 }' | while read -r folder; do
		for file in "$folder"/libibmad.so.5 "$folder"/libibmad.so.5.*; do
			# Every release of ours has this version node.
			if [ -f "$file" ] && ! grep -q MADX_1.0 "$file"; then
				readlink -f "$file"
			fi
		done
	done | sort -u
}

# Succeeds if ours can stand in for every C library on this host. Otherwise it prints why not, and then its argument.
ours_lacks_nothing() {
	reasons=$(list_c_libraries | while read -r file; do
		missing=$(list_missing "$file")
		[ -z "$missing" ] || printf '%s\n' "libibmad-rs lacks what $file has:" "$missing"
	done)
	[ -n "$reasons" ] || return 0
	printf '%s\n' "$reasons" "$1" >&2
	return 1
}

may_install() {
	ours_lacks_nothing "Programs that need these would not start, so libibmad-rs is not installed. Try a newer release of it."
}

may_hide_the_c_library() {
	ours_lacks_nothing "So libibmad-rs steps aside, and programs load the C library until a release of libibmad-rs has all of these."
}
