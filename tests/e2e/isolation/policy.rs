//! `isolate` and `usual`, as people write them.

use berth_tests::{assert_contains, read, write};

use super::*;

#[test]
fn a_bad_usual_entry_is_named_with_its_line_and_changes_nothing() {
    let shop = Shop::new();
    let (machine, human) = (&shop.machine, shop.machine.human());
    let server = shop.serve(&human, &shop.main, shop.web);
    let good = read(machine.policy());
    let start =
        good.lines().filter(|line| !line.starts_with("usual")).collect::<Vec<_>>().join("\n");
    let line = start.lines().count() + 4;
    for (entry, cause) in [
        ("web = 'api'", "`web` in `usual` is not a port"),
        ("70000 = 'api'", "`70000` in `usual` is not a port"),
        ("0 = 'api'", "`0` in `usual` is not a port"),
        ("api = 3001", "expected a string"),
        ("3001 = 'web'", "3000 and 3001 both have the role web"),
        ("3001 = 'frontend'", "`frontend` is no role or extra of shop"),
        ("80 = 'api'", "only root may listen below 1024"),
    ] {
        let bad = format!("{start}\n\n[projects.shop.usual]\n3000 = 'web'\n{entry}\n");
        write(machine.policy(), &bad);
        let refusal = as_person(&human, &shop.main, "project add --isolate").fails(1);
        assert_contains(&refusal, format!("line {line}: "));
        assert_contains(&refusal, cause);
        assert_eq!(read(machine.policy()), bad);
        assert_eq!(shop.dial(&human, &shop.main, shop.web), pid(&server));
    }
}
