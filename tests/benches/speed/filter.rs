//! What the filter adds to a Go program's start, and to a request on an open connection.

use std::process::Command;

use berth_tests::{fill, workspace};

use crate::measures::{Bench, time};
use crate::runs::Runs;

const FILTERED: &str = "Seccomp:\t2";
const UNFILTERED: &str = "Seccomp:";

/// With an argument it serves on that port, opens a connection to itself, and prints how many
/// milliseconds 1,000 more requests take on it.
const PROGRAM: &str = r#"package main
import ("fmt"; "io"; "net"; "net/http"; "os"; "time")
func main() {
    if len(os.Args) > 1 {
        listener, err := net.Listen("tcp", "127.0.0.1:" + os.Args[1])
        if err != nil { panic(err) }
        go http.Serve(listener, http.NotFoundHandler())
        request := func(count int) {
            for ; count > 0; count-- {
                reply, err := http.Get("http://" + listener.Addr().String())
                if err != nil { panic(err) }
                io.Copy(io.Discard, reply.Body)
            }
        }
        request(1)
        // The daemon is still taking note of the new server.
        time.Sleep(200 * time.Millisecond)
        started := time.Now()
        request(1000)
        fmt.Println(time.Since(started).Seconds() * 1e3)
    }
    status, _ := os.ReadFile("/proc/self/status")
    os.Stdout.Write(status)
}"#;

pub fn run(bench: &Bench) {
    fill(&bench.shop, &[("app.go", PROGRAM)]);
    let cache = workspace().join("target/tools/isolation/go-cache");
    time(bench.command("go build -o app app.go").env("GOCACHE", cache), "");
    let library = bench.command("berth run -- printenv LD_PRELOAD").output().unwrap().stdout;
    let library = String::from_utf8(library).unwrap();
    // `env` stands for the shell or the watcher in which the library sees the program start.
    let filtered = |line: &str| {
        let mut command = bench.command(line);
        command.env("LD_PRELOAD", library.trim());
        command
    };

    let [with, without] = Runs::of(100, |_| {
        let with = time(&mut filtered("env ./app"), FILTERED);
        [with, time(&mut bench.command("env ./app"), UNFILTERED)]
    });
    let added = Runs(std::array::from_fn(|run| with.0[run] - without.0[run]));
    added.within("what the filter adds to a Go program's start", 2, " ms", 10.0);
    // The switchboard holds the number that is moved, so the other side has its own.
    let [with, without] = Runs::of(15, |_| {
        let with = requests(filtered("env ./app 9103"), FILTERED);
        [with, requests(bench.command("env ./app 9104"), UNFILTERED)]
    });
    with.at_most("1,000 requests on a filtered connection", ("unfiltered ones", without), 1.03);
}

fn requests(mut command: Command, expected: &str) -> f64 {
    let output = String::from_utf8(command.output().unwrap().stdout).unwrap();
    assert!(output.contains(expected), "{command:?} printed {output}");
    output.lines().next().unwrap().parse().unwrap()
}
