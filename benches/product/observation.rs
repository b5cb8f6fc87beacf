//! What watching every open and every process costs ordinary work.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::harness::{Home, Target, interleaved, median_times, row, time_to_exit, vetto};

pub fn run() {
    if let Some(real) = Home::with_real_tree() {
        real.write("found.rs", "value19999");
        searches(&real, "the real tree");
    }
    let home = Home::new();
    write_sources(&home, 20_000);
    searches(&home, "20,000 source files");
    let home = Home::new();
    home.write_tree(20_000);
    searches(&home, "20,000 files of one line");
    let home = Home::new();
    for (work, script) in builds(&home) {
        let argv = ["sh", "-c", &script];
        let unwatched = home.session(&["--observe", "off"], &argv);
        compare(
            work,
            [home.session(&[], &argv), unwatched, home.command(&argv)].map(with_toolchain),
        );
    }
}

/// Writes three projects, and gives each one's name and script.
pub fn builds(home: &Home) -> [(&'static str, String); 3] {
    [
        ("a cargo build", cargo_workspace(home)),
        ("a C build with `make -j`", c_project(home)),
        ("a Python test suite", python_suite(home)),
    ]
}

/// The script in `WORK`, in the folder `WORK_IN`, with your own home and environment.
pub fn own() {
    let (Ok(script), Ok(folder)) = (std::env::var("WORK"), std::env::var("WORK_IN")) else {
        return eprintln!("own: set WORK to a shell command and WORK_IN to its folder");
    };
    let record = Home::new();
    let command = |before: &[&str]| {
        let argv = [before, &["sh", "-c", &script]].concat();
        let mut command = Command::new(argv[0]);
        command.args(&argv[1..]).current_dir(&folder).env("VETTO_HOME", record.home.join(".vetto"));
        command
    };
    let unwatched = command(&[&vetto(), "run", "--observe", "off", "--"]);
    let (work, session) = (format!("`{script}`"), || command(&[&vetto(), "run", "--"]));
    compare(&work, [session(), unwatched, command(&[])]);
    let [ours, off] = median_times(15, [session(), command(&[&vetto(), "run", "--no-undo", "--"])]);
    row(&work, "s", ours, ("`--no-undo`", off), Target::AtMost(1.02));
}

fn searches(home: &Home, files: &str) {
    home.settle();
    for argv in [["grep", "-r", "value19999", "."], ["rg", "-n", "value19999", "."]] {
        let mut commands = [home.session(&[], &argv), home.command(&argv)];
        // A search exits 2 if a secret among the files is hidden from it.
        let [ours, bare] = interleaved(7, |which| time_to_exit(&mut commands[which], &[0, 2]));
        let work = format!("`{}` over {files}", argv[0]);
        row(&work, "s", ours, ("bare", bare), Target::AtMost(3.3));
    }
}

/// Fills the project with copies of this package's source files, 50 to a folder.
pub fn write_sources(home: &Home, files: usize) {
    let (mut folders, mut sources) =
        (vec![Path::new(env!("CARGO_MANIFEST_DIR")).join("src")], vec![]);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() { folders.push(path) } else { sources.push(fs::read(path).unwrap()) }
        }
    }
    for (n, source) in sources.iter().cycle().take(files - 1).enumerate() {
        home.write(&format!("crate{}/module{}/file{n}.rs", n / 1000, n / 50), source);
    }
    home.write("found.rs", "value19999");
}

/// rustup's proxies would look for their toolchain in the throwaway home.
pub fn with_toolchain(mut command: Command) -> Command {
    if let Ok(rustc) = Command::new("rustc").args(["--print", "sysroot"]).output() {
        let sysroot = String::from_utf8_lossy(&rustc.stdout);
        let path = format!("{}/bin:{}", sysroot.trim(), std::env::var("PATH").unwrap_or_default());
        command.env("PATH", path);
    }
    command
}

fn compare(work: &str, commands: [Command; 3]) {
    let [ours, unwatched, bare] = median_times(9, commands);
    row(work, "s", ours, ("bare", bare), Target::AtMost(1.1));
    row(&format!("{work}, `--observe off`"), "s", unwatched, ("bare", bare), Target::AtMost(1.02));
}

/// Writes four small crates, and gives the script that builds them from nothing.
fn cargo_workspace(home: &Home) -> String {
    home.write("rust/Cargo.toml", "[workspace]\nresolver = '3'\nmembers = ['crates/*']\n");
    let record = |n| {
        format!(
            "#[derive(Clone, Debug, Default, Hash, PartialEq, Eq, PartialOrd, Ord)]
            struct Record{n} {{ name: String, values: Vec<u32> }}
            fn show{n}() {{ println!(\"{{:?}}\", std::collections::BTreeSet::from([Record{n}::default()])) }}\n"
        )
    };
    let calls: String = (0..4).map(|n| format!("show{n}();")).collect();
    let source = format!("{}fn main() {{ {calls} }}", (0..4).map(record).collect::<String>());
    for n in 0..4 {
        home.write(
            &format!("rust/crates/c{n}/Cargo.toml"),
            format!("[package]\nname = 'c{n}'\nedition = '2024'\n"),
        );
        home.write(&format!("rust/crates/c{n}/src/main.rs"), &source);
    }
    "cd rust && rm -rf target && cargo build -q --offline".to_owned()
}

fn c_project(home: &Home) -> String {
    let includes = ["stdio", "stdlib", "string", "unistd", "pthread", "math"]
        .map(|name| format!("#include <{name}.h>\n"))
        .concat();
    for file in 0..16 {
        let function = |n| {
            format!(
                "int sum{file}_{n}(const char *text) {{ int sum = 0;
                for (size_t at = 0; at < strlen(text); at++) sum = sum * {n} + printf(\"%c\", text[at]);
                return sum; }}\n"
            )
        };
        home.write(
            &format!("c/part{file}.c"),
            includes.clone() + &(0..30).map(function).collect::<String>(),
        );
    }
    home.write("c/Makefile", "CFLAGS = -O2 -fPIC\nlib.so: $(patsubst %.c,%.o,$(wildcard *.c))\n\t$(CC) -shared -o $@ $^\n");
    "cd c && make -s -B -j$(nproc)".to_owned()
}

fn python_suite(home: &Home) -> String {
    const HEAD: &str = "import asyncio, decimal, email.message, json, pathlib, sqlite3, tempfile, unittest\n\
        class Case(unittest.TestCase):\n";
    let test = |n| {
        format!(
            "    def test_{n}(self):
        rows = [{{'id': n, 'name': str(n)}} for n in range(1000)]
        with tempfile.TemporaryDirectory(dir='.') as folder:
            path = pathlib.Path(folder, 'rows.json')
            path.write_text(json.dumps(rows))
            self.assertEqual(json.loads(path.read_text()), rows)\n"
        )
    };
    for file in 0..20 {
        home.write(
            &format!("python/test_{file}.py"),
            HEAD.to_owned() + &(0..20).map(test).collect::<String>(),
        );
    }
    "cd python && python3 -m unittest -q".to_owned()
}
