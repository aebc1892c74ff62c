//! What the filter adds to a Go program's start, and to a request on an open connection.

use berth_tests::{fill, workspace};

use crate::measures::{Bench, time};
use crate::runs::Runs;

/// With an argument it serves on that port, and makes many requests to itself on one connection.
const PROGRAM: &str = r#"package main
import ("io"; "net"; "net/http"; "os")
func main() {
    if len(os.Args) > 1 {
        listener, err := net.Listen("tcp", "127.0.0.1:" + os.Args[1])
        if err != nil { panic(err) }
        go http.Serve(listener, http.NotFoundHandler())
        for count := 0; count < 20000; count++ {
            reply, err := http.Get("http://" + listener.Addr().String())
            if err != nil { panic(err) }
            io.Copy(io.Discard, reply.Body)
        }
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
    let with_and_without = |rounds, filtered: &str, plain: &str| {
        Runs::of(rounds, |_| {
            let with =
                time(bench.command(filtered).env("LD_PRELOAD", library.trim()), "Seccomp:\t2");
            [with, time(&mut bench.command(plain), "Seccomp:")]
        })
    };

    let [with, without] = with_and_without(100, "env ./app", "env ./app");
    let added = Runs(std::array::from_fn(|run| with.0[run] - without.0[run]));
    added.within("what the filter adds to a Go program's start", 2, " ms", 10.0);
    // The switchboard holds the number that is moved, so the other side has its own.
    let [with, without] = with_and_without(1, "env ./app 9103", "env ./app 9104");
    // The filtered side also pays for its start, and for moving one server and one connection.
    with.at_most("20,000 requests on a filtered connection", ("unfiltered ones", without), 1.03);
}
