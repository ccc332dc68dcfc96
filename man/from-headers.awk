# Usage: awk -v folder=MAN3 -v version=VERSION -f from-headers.awk HEADER...
#
# Writes a page libibmad-FAMILY.3 for each family of functions in the headers, and prints a line
# "PAGE NAME" for each function. The types before the first family of madx.h get libibmad-types.3.

# Makes roff of a line of a comment or of code.
function literal(text) {
	gsub(/\\/, "\\e", text)
	gsub(/-/, "\\-", text)
	gsub(/\t/, "    ", text)
	return text ~ /^[.']/ ? "\\&" text : text
}

function prose(text) {
	sub(/^ \* ?/, "", text)
	if (text == "")
		return ".PP\n"
	text = literal(text)
	while (sub(/`/, "\\fI", text))
		sub(/`/, "\\fP", text)
	gsub(/[a-z][a-z0-9_]*\(\)/, "\\fB&\\fP", text)
	return text "\n"
}

function write_page(family, summary, body,    page) {
	page = folder "/libibmad-" family ".3"
	printf ".TH LIBIBMAD\\-%s 3 \"\" \"libibmad %s\"\n.nh\n.ad l\n", toupper(family), version > page
	printf ".SH NAME\n%s\n.SH SYNOPSIS\n.B #include <infiniband/%s>\n", summary, header > page
	printf ".PP\nLink with\n.BR \\-libmad .\n.SH DESCRIPTION\n%s.SH SEE ALSO\n", body > page
	print (header == "madx.h" && family != "types" ? ".BR libibmad\\-types (3),\n" : "") ".BR libibmad (7)" > page
	close(page)
}

function end_family() {
	if (family != "")
		write_page(family, "libibmad\\-" family names " \\- " literal(title), body)
	family = names = body = ""
}

function end_function(    name) {
	match(prototype, /[a-zA-Z0-9_]+\(/)
	name = substr(prototype, RSTART, RLENGTH - 1)
	names = names ", " name
	body = body ".SS " name "\n.nf\n.ft B\n" prototype ".ft\n.fi\n.PP\n" description
	print "libibmad-" family ".3", name
}

FNR == 1 {
	end_family()
	header = FILENAME
	sub(/.*\//, "", header)
}

header == "madx.h" && /^extern "C"/ { state = "before types"; next }
state == "before types" { if ($0 == "") state = "types"; next }

/^\/\* == / {
	if (state == "types")
		write_page("types", "libibmad\\-types" names " \\- The structs and options of the madx calls", ".nf\n" types ".fi\n")
	end_family()
	family = substr($3, 1, length($3) - 1)
	title = substr($0, index($0, ":") + 2)
	state = "introduction"
	next
}

state == "types" && /^(struct|enum) .*\{$/ {
	names = names ", " $2
	print "libibmad-types.3", $2
}

state == "types" { types = types literal($0) "\n"; next }

state == "introduction" {
	if ($0 == " */")
		state = ""
	else if (body != "" || $0 != " *")
		body = body prose($0)
	next
}

family != "" && $0 == "/**" { state = "description"; description = prototype = ""; next }

state == "description" {
	if ($0 == " */")
		state = "prototype"
	else
		description = description prose($0)
	next
}

state == "prototype" {
	sub(/^__attribute__\(\(deprecated\)\) ?/, "")
	if ($0 != "")
		prototype = prototype literal($0) "\n"
	if (/\);?$/) {
		end_function()
		state = ""
	}
}

END { end_family() }
