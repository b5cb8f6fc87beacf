//! Bulk transfer and new connections through each sandbox's proxy, to a server on the host's
//! loopback. The client is a copy of this program, and times itself, so start-up does not count.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::harness::{Home, Target, interleaved, row};

/// Makes this program the client: `WORK:PORT`.
const JOB: &str = "BENCH_CLIENT";
const SPAN: Duration = Duration::from_millis(400);
const CHUNK: usize = 256 * 1024;
const WORKS: [(&str, &str, &str); 3] = [
    ("tunnel", "Download through CONNECT", "MB/s"),
    ("plain", "Download over plain HTTP", "MB/s"),
    ("connect", "New connections, one at a time", "a second"),
];

pub fn run() {
    if let Ok(job) = std::env::var(JOB) {
        let (work, port) = job.split_once(':').unwrap();
        return println!("{}", client(work, port).unwrap());
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|client| drop(serve(client)))
    });
    let home = Home::new();
    std::fs::copy(std::env::current_exe().unwrap(), home.project.join("client")).unwrap();
    let network = r#""network": {"allowedDomains": ["127.0.0.1"], "deniedDomains": []}"#;
    let files = r#""filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}"#;
    home.write("srt.json", format!("{{{network}, {files}}}"));

    for (work, title, unit) in WORKS {
        let job = format!("{JOB}={work}:{port}");
        let client = ["env", &job, "./client", "network"];
        let peer = |start: &str| home.command(&Vec::from_iter(start.split(' ').chain(client)));
        let mut commands = [
            home.session(&["--host-port", &port], &client),
            home.command(&client),
            peer("nono run -s --allow-cwd --allow-domain 127.0.0.1 --"),
            peer("srt -s srt.json"),
        ];
        let [ours, direct, nono, srt] = interleaved(3, |which| {
            let output = commands[which].output().map(|output| output.stdout).unwrap_or_default();
            let last = String::from_utf8_lossy(&output).lines().last().map(str::parse);
            last.and_then(Result::ok).unwrap_or(f64::NAN)
        });
        row(title, unit, ours, ("direct", direct), Target::None);
        row(title, unit, ours, ("nono", nono), Target::AtLeast(2.0));
        row(title, unit, ours, ("srt", srt), Target::AtLeast(2.0));
    }
}

/// Reads a request or a response up to its body, and gives its first line.
fn head(from: &mut impl BufRead) -> io::Result<String> {
    let lines = from.lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    lines
        .collect::<io::Result<Vec<_>>>()?
        .into_iter()
        .next()
        .ok_or(io::ErrorKind::UnexpectedEof.into())
}

/// Answers `/connect` with no body, and any other path with one that never ends.
fn serve(mut client: TcpStream) -> io::Result<()> {
    let endless = !head(&mut BufReader::new(&client))?.contains("/connect");
    let length = if endless { 1u64 << 50 } else { 0 };
    client.write_all(format!("HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n").as_bytes())?;
    if endless {
        std::thread::spawn(move || {
            let chunk = vec![7; CHUNK];
            while client.write_all(&chunk).is_ok() {}
        });
    }
    Ok(())
}

/// Megabytes or connections a second, through the proxy that the environment names, if any.
fn client(work: &str, port: &str) -> io::Result<f64> {
    let server = format!("127.0.0.1:{port}");
    let url = std::env::var("HTTP_PROXY").ok();
    let proxy = url.as_deref().map(|url| url.trim_start_matches("http://").trim_end_matches('/'));
    let (login, address) =
        proxy.map_or(("", &*server), |at| at.rsplit_once('@').unwrap_or(("", at)));
    let address = address.replace("localhost", "127.0.0.1");
    let login = format!("Proxy-Authorization: Basic {}", BASE64_STANDARD.encode(login));
    let get = || {
        let mut stream = BufReader::new(TcpStream::connect(&address)?);
        let mut ask = |request: String| {
            let request = format!("{request} HTTP/1.1\r\nHost: {server}\r\n{login}\r\n\r\n");
            stream.get_mut().write_all(request.as_bytes())?;
            let status = head(&mut stream)?;
            if status.contains(" 200") { Ok(()) } else { Err(io::Error::other(status)) }
        };
        match proxy {
            Some(_) if work == "plain" => ask(format!("GET http://{server}/{work}"))?,
            Some(_) => {
                ask(format!("CONNECT {server}")).and_then(|()| ask(format!("GET /{work}")))?
            }
            None => ask(format!("GET /{work}"))?,
        }
        io::Result::Ok(stream.into_inner())
    };
    let (mut first, mut chunk) = (get()?, vec![0; CHUNK]);
    let (start, mut done) = (Instant::now(), 0.0);
    while start.elapsed() < SPAN {
        done += if work == "connect" {
            get().map(|_| 1.0)?
        } else {
            first.read(&mut chunk)? as f64 / 1e6
        };
    }
    Ok(done / start.elapsed().as_secs_f64())
}
