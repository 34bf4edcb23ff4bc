//! The few Unix commands that tests use as just some job or probe, for Windows. Each is this program by another name.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use super::sandbox::NOT_UNDERSTOOD;

const NAMES: [&str; 7] = ["cat", "echo", "false", "sh", "test", "touch", "true"];

/// The C runtime calls this before the test harness starts.
#[used]
#[unsafe(link_section = ".CRT$XCU")]
static BEFORE_MAIN: extern "C" fn() = stand_in;

extern "C" fn stand_in() {
    let program = std::env::current_exe().unwrap();
    let Some(name) = NAMES.into_iter().find(|name| program.file_stem().is_some_and(|stem| stem == *name)) else {
        return;
    };
    let words: Vec<_> = std::iter::once(name.into()).chain(std::env::args().skip(1)).collect();
    std::process::exit(run(&words));
}

/// Holds a link to this program under each name. Every build has its own.
pub fn folder() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let program = std::env::current_exe().unwrap();
        let built = program.metadata().unwrap().modified().unwrap().duration_since(SystemTime::UNIX_EPOCH).unwrap();
        let folder = program.with_file_name(format!("stand-ins-{}", built.as_millis()));
        fs::create_dir_all(&folder).unwrap();
        for link in NAMES.map(|name| folder.join(name).with_extension("exe")) {
            let made = fs::hard_link(&program, &link);
            assert!(link.exists(), "{made:?}");
        }
        folder
    });
    &FOLDER
}

fn home() -> PathBuf {
    std::env::var_os("USERPROFILE").unwrap().into()
}

/// Gives the exit code.
fn run(words: &[String]) -> i32 {
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    match words[..] {
        ["true", ..] => {}
        ["false", ..] => return 1,
        ["exit", code] => std::process::exit(code.parse().unwrap()),
        ["echo", ref text @ .., ">&2"] => print(io::stderr(), &text.join(" ")),
        ["echo", ref text @ ..] => print(io::stdout(), &text.join(" ")),
        ["seq", last] => (1..=last.parse().unwrap()).for_each(|number: u32| print(io::stdout(), &number.to_string())),
        ["cat"] => _ = io::copy(&mut io::stdin(), &mut io::stdout()),
        ["cat", path] => {
            return File::open(path).and_then(|mut file| io::copy(&mut file, &mut io::stdout())).is_err().into();
        }
        ["test", "-e", path] => return (!Path::new(path).exists()).into(),
        ["touch", path] => {
            File::options()
                .create(true)
                .truncate(false)
                .write(true)
                .open(path)
                .unwrap()
                .set_modified(SystemTime::now())
                .unwrap();
        }
        ["hold", path] => {
            while !Path::new(path).exists() && home().exists() {
                std::thread::sleep(Duration::from_millis(20));
            }
        }
        ["exec", "sleep", seconds] => std::thread::sleep(Duration::from_secs(seconds.parse().unwrap())),
        ["sh", "-c", script] if !script.replace(" >&2", "").contains(['$', '|', '&', '<', '>', '`', '*', '\n']) => {
            return script.split(';').fold(0, |_, command| run(&shlex::split(command).unwrap()));
        }
        _ => {
            // A test that expects a failure must not pass by this one.
            fs::write(home().with_file_name(NOT_UNDERSTOOD), words.join(" ")).unwrap();
            std::process::exit(127);
        }
    }
    0
}

fn print(mut stream: impl Write, line: &str) {
    stream.write_all(format!("{line}\n").as_bytes()).unwrap();
}
