//! Assembles the public headers from their templates, the field table and the entry points.
//! `make headers` runs the test below so that it writes them. In any other run, the test fails if a
//! checked-in header is out of date.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use super::mad::{attribute_dumpers, value_dumpers};
use ibmad_engine::field::ENUMERATORS;

const C_NAMES: &[(&str, &str)] = &[
    ("AddressKind", "enum MAD_DEST"),
    ("BaseboardCall", "ib_bm_call_t"),
    ("DrPath", "ib_dr_path_t"),
    ("FieldId", "enum MAD_FIELDS"),
    ("Gid", "ibmad_gid_t"),
    ("GidArgument", "ibmad_gid_t"),
    ("HeldReply", "struct madx_reply"),
    ("HeldRequest", "struct madx_request"),
    ("LinkRate", "struct madx_rate"),
    ("LogFunction", "madx_log_fn *"),
    ("Port", "struct ibmad_port"),
    ("PortId", "ib_portid_t"),
    ("PortPair", "struct ibmad_ports_pair"),
    ("Queue", "struct madx_queue"),
    ("QueueOption", "enum madx_queue_option"),
    ("RmppHeader", "ib_rmpp_hdr_t"),
    ("Rpc", "ib_rpc_t"),
    ("SaCall", "ib_sa_call_t"),
    ("Selector", "struct madx_route"),
    ("Server", "struct madx_server"),
    ("ServerOption", "enum madx_server_option"),
    ("VendorCall", "ib_vendor_call_t"),
];

/// cbindgen does not know the argument types of the `boundary` module, so each is replaced by the
/// pointer that it wraps. `{}` stands for the type's generic argument.
const POINTERS: &[(&str, &str)] = &[
    ("Bytes<", "*mut c_void"),
    ("ConstHandle<", "*const {}"),
    ("ConstRpcPtr", "*const Rpc"),
    ("ConstStr", "*const c_char"),
    ("Handle<", "*mut {}"),
    ("In<", "*mut {}"),
    ("OwnedHandle<", "*mut {}"),
    ("Ptr<MethodMask>", "*mut c_long"),
    ("Ptr<", "*mut {}"),
    ("RpcPtr", "*mut Rpc"),
    ("Str,", "*mut c_char,"),
    ("UmadPtr", "*mut c_void"),
];

/// These are the header's families of functions. Each has the name of its manual page, and the file
/// under `src` that defines it.
const MAD_H: &[(&str, &str)] = &[
    ("ports", "mad/ports"),
    ("settings", "mad/settings"),
    ("register", "mad/register"),
    ("addresses", "mad/addresses"),
    ("resolve", "mad/resolve"),
    ("rpc", "mad/rpc"),
    ("smp", "mad/smp"),
    ("sa", "mad/sa"),
    ("performance", "mad/performance"),
    ("congestion", "mad/congestion"),
    ("vendor", "mad/vendor"),
    ("messages", "mad/messages"),
    ("packets", "mad/packets"),
    ("fields", "mad/fields"),
    ("printing", "mad/printing"),
    ("dump_values", "mad/value_dumpers"),
    ("dump_attributes", "mad/attribute_dumpers"),
    ("deprecated", "deprecated"),
];

const MADX_H: &[(&str, &str)] = &[
    ("replies", "madx/replies"),
    ("queue", "madx/queue"),
    ("server", "madx/server"),
    ("names", "madx/fields"),
    ("watching", "madx/watching"),
];

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Returns the source with each parameter and result of a type in [`POINTERS`] rewritten as a
/// pointer.
fn with_plain_pointers(source: &str) -> String {
    let mut source = source.to_owned();
    for lead in [": ", "-> "] {
        for (wrapper, pointer) in POINTERS {
            let pattern = format!("{lead}{wrapper}");
            while let Some(start) = source.find(&pattern) {
                let mut end = start + pattern.len();
                let mut target = "";
                if wrapper.ends_with('<') {
                    target = source[end..].split('>').next().unwrap();
                    end += target.len() + 1;
                }
                let plain = format!("{lead}{}", pointer.replace("{}", target));
                source.replace_range(start..end, &plain);
            }
        }
    }
    source
}

fn prototypes(source: &str) -> String {
    let plain = env::temp_dir().join(format!("libibmad-prototypes-{}.rs", std::process::id()));
    fs::write(&plain, with_plain_pointers(source)).unwrap();
    let mut config = cbindgen::Config {
        language: cbindgen::Language::C,
        documentation_style: cbindgen::DocumentationStyle::Doxy,
        no_includes: true,
        // This style adds no "struct" keyword, which the names in C_NAMES have already.
        style: cbindgen::Style::Type,
        usize_is_size_t: true,
        ..Default::default()
    };
    config.export.item_types = vec![cbindgen::ItemType::Functions];
    config.export.rename = C_NAMES.iter().map(|&(rust, c)| (rust.into(), c.into())).collect();
    config.function.deprecated = Some("__attribute__((deprecated))".into());
    let mut text = Vec::new();
    cbindgen::Builder::new()
        .with_config(config)
        .with_src(&plain)
        .generate()
        .unwrap()
        .write(&mut text);
    fs::remove_file(plain).unwrap();
    String::from_utf8(text).unwrap()
}

fn family(name: &str, file: &str) -> String {
    let path = root().join(format!("src/{file}.rs"));
    let source = fs::read_to_string(&path).unwrap();
    let introduction: Vec<&str> =
        source.lines().map_while(|line| line.strip_prefix("//!")).collect();
    let mut text = format!("/* == {name}:{}\n */\n\n", introduction.join("\n *"));
    // Macros define the dumpers, and cbindgen does not expand macros.
    let dumpers = match file {
        "mad/value_dumpers" => value_dumpers::descriptions(),
        "mad/attribute_dumpers" => attribute_dumpers::descriptions(),
        _ => return text + prototypes(&source).trim() + "\n\n",
    };
    for (dumper, description) in dumpers {
        writeln!(text, "/**\n * {description}\n */\nvoid {dumper}(char *buf, int bufsz, void *val, int valsz);\n").unwrap();
    }
    text
}

fn enumerators() -> String {
    let lines = ENUMERATORS.iter().enumerate().map(|(id, &(name, alias))| match alias {
        "" => format!("\t{name} = {id},"),
        _ => format!("\t{alias} = {id},\n\t{name} = {id},"),
    });
    lines.collect::<Vec<_>>().join("\n")
}

fn check(header: &str, families: &[(&str, &str)]) {
    let functions: String = families.iter().map(|(name, file)| family(name, file)).collect();
    let assembled = fs::read_to_string(root().join(format!("include/templates/{header}.in")))
        .unwrap()
        .replace("@NOTICE@", "Made by `make headers` from include/templates and src; do not edit.")
        .replace("@FIELDS@", &enumerators())
        .replace("@FUNCTIONS@\n", &functions);
    let path = root().join("include/infiniband").join(header);
    if env::var_os("UPDATE_HEADERS").is_some() {
        fs::write(&path, &assembled).unwrap();
    }
    assert!(
        fs::read_to_string(&path).unwrap() == assembled,
        "{header} is stale: run `make headers`"
    );
}

#[test]
fn the_checked_in_headers_are_current() {
    check("mad.h", MAD_H);
    check("madx.h", MADX_H);
}
