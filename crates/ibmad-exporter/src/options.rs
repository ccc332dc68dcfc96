//! The command line. The manual page, man/ibmad-exporter.1, describes it for users.

use std::ffi::OsString;
use std::fs::{self, OpenOptions};
use std::net::{SocketAddr, ToSocketAddrs};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::error::ErrorKind;
use clap::{Arg, ArgMatches, Command, value_parser};

use crate::metrics::Groups;
use crate::number;

/// The timeout of one try, unless `-t` or a short deadline sets another.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(1);
const INTERVAL_WHEN_LISTENING: Duration = Duration::from_secs(15);

#[derive(Debug)]
pub struct Options {
    pub device: Option<String>,
    pub port: Option<u8>,
    pub topology_file: Option<PathBuf>,
    pub name_map_file: Option<PathBuf>,
    pub m_key_file: Option<PathBuf>,
    pub m_key: u64,
    pub pkey_index: u16,
    pub output_file: Option<PathBuf>,
    pub listen: Option<SocketAddr>,
    pub groups: Groups,
    /// Without an interval, the program makes one sweep and ends.
    pub interval: Option<Duration>,
    pub deadline: Option<Duration>,
    /// `None` means that the fabric is discovered only once.
    pub rediscover: Option<Duration>,
    pub sweep_timeout: Duration,
    /// Discovery has no deadline, so a short interval does not shorten this timeout.
    pub discovery_timeout: Duration,
}

fn command() -> Command {
    let option = |name: &'static str, value: &'static str, help: &'static str| {
        Arg::new(name).long(name).value_name(value).help(help).allow_negative_numbers(true)
    };
    let file = |name, help| option(name, "FILE", help).value_parser(value_parser!(PathBuf));
    let up_to = |most: u64| move |text: &str| number::up_to(text, most);
    Command::new("ibmad-exporter")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Reports the links and port counters of an InfiniBand fabric, for Prometheus.")
        .after_help("With no option, it prints one sweep and ends. See ibmad-exporter(1).")
        .args_override_self(true)
        .args([
            option("device", "DEVICE", "The adapter, such as mlx5_0").short('C'),
            option("port", "PORT", "The adapter's port").short('P').value_parser(up_to(255)),
            option("listen", "ADDRESS", "Serve /metrics at HOST:PORT; implies -i 15")
                .value_parser(address),
            file("output", "Replace this file after each sweep, instead of printing").short('o'),
            option("interval", "SECONDS", "Sweep at this interval until stopped")
                .short('i')
                .value_parser(seconds),
            option(
                "deadline",
                "SECONDS",
                "End each sweep after this time [default: 80% of the interval]",
            )
            .short('d')
            .value_parser(seconds),
            option(
                "timeout",
                "MS",
                "The timeout of each try [default: 1000, or a quarter of the deadline]",
            )
            .short('t')
            .value_parser(up_to(3_600_000)),
            option("rediscover", "SECONDS", "How often the topology is read again; 0 means never")
                .default_value("300")
                .value_parser(seconds_or_never),
            file("topology", "What the fabric should be: a cache of ibnetdiscover, or its text")
                .short('l'),
            file("node-name-map", "Names for the labels node and peer_node"),
            option("metrics", "GROUPS", "Which groups to export")
                .default_value("traffic,errors,links")
                .value_parser(str::parse::<Groups>),
            option("pkey-index", "INDEX", "The partition for counter and SA queries")
                .short('Y')
                .value_parser(up_to(u16::MAX.into())),
            option("m-key", "KEY", "The M_Key, where the fabric needs one for reading")
                .short('y')
                .value_parser(up_to(u64::MAX)),
            file("m-key-file", "A file that holds the M_Key").conflicts_with("m-key"),
        ])
}

fn seconds(text: &str) -> Result<Duration, String> {
    let value = text.trim().parse().ok().or_else(|| number::parse(text).map(|whole| whole as f64));
    match value {
        Some(value) if (0.01..=86400.0).contains(&value) => Ok(Duration::from_secs_f64(value)),
        _ => Err("not a number of seconds from 0.01 to 86400".into()),
    }
}

fn seconds_or_never(text: &str) -> Result<Option<Duration>, String> {
    if text.trim().parse() == Ok(0.0) { Ok(None) } else { seconds(text).map(Some) }
}

/// As for other exporters, `:PORT` means all of the host's IPv4 addresses.
fn address(text: &str) -> Result<SocketAddr, String> {
    let text = text.trim();
    let whole = if text.starts_with(':') { format!("0.0.0.0{text}") } else { text.into() };
    let mut found = whole
        .to_socket_addrs()
        .map_err(|error| format!("{error}; write it like 127.0.0.1:19315"))?;
    found.next().ok_or_else(|| "that host has no address".into())
}

impl Options {
    /// Reads the process's arguments. A mistake ends the process with status 2.
    pub fn from_command_line() -> Options {
        let matches = command().get_matches();
        if matches.contains_id("m-key") && hide_m_key().is_none() {
            crate::log("other users can see the M_Key in the process list; use --m-key-file");
        }
        Options::from_matches(&matches)
            .unwrap_or_else(|cause| command().error(ErrorKind::ValueValidation, cause).exit())
    }

    fn from_matches(matches: &ArgMatches) -> Result<Options, String> {
        // For the port and the timeout, 0 asks for the default.
        let number = |name| matches.get_one::<u64>(name).copied().filter(|&value| value != 0);
        let path = |name| matches.get_one::<PathBuf>(name).cloned();
        let listen = matches.get_one("listen").copied();
        let interval =
            matches.get_one("interval").copied().or(listen.and(Some(INTERVAL_WHEN_LISTENING)));
        // The rest of the interval is left for writing the metrics.
        let deadline =
            matches.get_one("deadline").copied().or(interval.map(|interval| interval.mul_f64(0.8)));
        if interval.is_some() && deadline > interval {
            return Err("the deadline must not be longer than the interval".into());
        }
        // The queue learns that a node is dead only if all three tries end before the deadline.
        let within_deadline =
            deadline.map_or(DEFAULT_TIMEOUT, |deadline| DEFAULT_TIMEOUT.min(deadline / 4));
        let timeout = number("timeout").map(Duration::from_millis);
        let options = Options {
            device: matches.get_one::<String>("device").map(|name| name.trim().into()),
            port: number("port").map(|port| port as u8),
            topology_file: path("topology"),
            name_map_file: path("node-name-map"),
            m_key_file: path("m-key-file"),
            m_key: number("m-key").unwrap_or(0),
            pkey_index: number("pkey-index").unwrap_or(0) as u16,
            output_file: path("output"),
            listen,
            groups: *matches.get_one("metrics").expect("it has a default"),
            interval,
            deadline,
            rediscover: *matches.get_one("rediscover").expect("it has a default"),
            sweep_timeout: timeout.unwrap_or(within_deadline),
            discovery_timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
        };
        options
            .output_file
            .as_deref()
            .map_or(Ok(()), |output| options.check_replaceable(output))?;
        Ok(options)
    }

    fn check_replaceable(&self, output: &Path) -> Result<(), String> {
        let Ok(existing) = fs::symlink_metadata(output) else { return Ok(()) };
        if !existing.is_file() {
            return Err(format!("{} would be replaced, and is no regular file", output.display()));
        }
        let is_output = |input: &&PathBuf| {
            fs::metadata(input)
                .is_ok_and(|input| (input.dev(), input.ino()) == (existing.dev(), existing.ino()))
        };
        match [&self.topology_file, &self.name_map_file, &self.m_key_file]
            .into_iter()
            .flatten()
            .find(is_output)
        {
            Some(input) => Err(format!("-o would overwrite the input file {}", input.display())),
            None => Ok(()),
        }
    }
}

/// Overwrites the M_Key in the arguments that `ps` shows. The standard library has already copied
/// them.
fn hide_m_key() -> Option<()> {
    // proc_pid_stat(5): field 48 is the address of the arguments, and field 3 is the first after
    // the name.
    let status = fs::read_to_string("/proc/self/stat").ok()?;
    let mut end: u64 = status.rsplit_once(')')?.1.split_whitespace().nth(48 - 3)?.parse().ok()?;
    let memory = OpenOptions::new().write(true).open("/proc/self/mem").ok()?;
    let mut previous = OsString::new();
    for argument in std::env::args_os() {
        end += argument.len() as u64;
        let text = argument.as_bytes();
        let key = match previous.as_bytes() {
            b"-y" | b"--m-key" => Some(text),
            _ => text.strip_prefix(b"-y").or(text.strip_prefix(b"--m-key=")),
        };
        if let Some(key) = key {
            memory.write_all_at(&vec![b'x'; key.len()], end - key.len() as u64).ok()?;
        }
        end += 1;
        previous = argument;
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(arguments: &[&str]) -> Result<Options, String> {
        let matches = command().try_get_matches_from(["ibmad-exporter"].iter().chain(arguments));
        Options::from_matches(&matches.map_err(|error| error.to_string())?)
    }

    #[test]
    fn listening_implies_an_interval_and_a_deadline() {
        let options = parse(&["--listen", ":19315"]).unwrap();
        assert_eq!(options.listen, Some(([0, 0, 0, 0], 19315).into()));
        assert_eq!(
            (options.interval, options.deadline),
            (Some(Duration::from_secs(15)), Some(Duration::from_secs(12)))
        );
        assert_eq!(
            (options.sweep_timeout, options.rediscover),
            (DEFAULT_TIMEOUT, Some(Duration::from_secs(300)))
        );
    }

    #[test]
    fn a_short_deadline_shortens_only_the_timeout_of_sweeps() {
        let options = parse(&["-d", "2", "-t", "0"]).unwrap();
        assert_eq!(
            (options.sweep_timeout, options.discovery_timeout),
            (Duration::from_millis(500), DEFAULT_TIMEOUT)
        );
    }

    #[test]
    fn values_may_be_typed_loosely_and_the_last_one_counts() {
        let options = parse(&[
            "-P1",
            "-P",
            " 0X2 ",
            "-y0xFfffffffffffffff",
            "-i",
            " 2.5\t",
            "--rediscover=0",
        ])
        .unwrap();
        assert_eq!((options.port, options.m_key), (Some(2), u64::MAX));
        assert_eq!(
            (options.interval, options.rediscover),
            (Some(Duration::from_millis(2500)), None)
        );
    }

    #[test]
    fn each_mistake_names_its_cause() {
        for (arguments, cause) in [
            (&["-P", "256"][..], "not a number from 0 to 255"),
            (&["-Y", "-1"], "not a number from 0 to 65535"),
            (&["--rediscover", "5m"], "not a number of seconds"),
            (&["--listen", "19315"], "write it like 127.0.0.1:19315"),
            (&["--listen", ":1", "-d", "16"], "longer than the interval"),
            (&["--metrics", "link"], "\"link\" is none of"),
            (&["-y", "1", "--m-key-file", "key"], "cannot be used with"),
        ] {
            let message = parse(arguments).unwrap_err();
            assert!(message.contains(cause), "{message}");
        }
    }
}
