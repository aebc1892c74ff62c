//! The statusline in editors/neovim/, in real Neovim.

use berth_tests::{Machine, eventually, workspace, write};

/// Prints what the statusline shows, with the status of the last poll, whenever either changes.
const PROBE: &str = r#"
vim.o.statusline = "%{v:lua.require'berth'.statusline()}"
local last
vim.fn.timer_start(20, function()
  local shown = vim.api.nvim_eval_statusline(vim.o.statusline, {}).str
  local line = ("%s [%s]\n"):format(require("berth").status, shown)
  if line ~= last then io.write(line); io.flush() end
  last = line
end, { ["repeat"] = -1 })
"#;

#[test]
#[ignore = "needs nvim"]
fn the_statusline_follows_its_checkouts_ports() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let checkout = machine.worktree(&shop, "shop/inner");
    let config = machine.home.join(".config/nvim");
    let statusline = std::fs::read(workspace().join("editors/neovim/berth.lua")).unwrap();
    write(config.join("lua/berth.lua"), statusline);
    write(config.join("init.lua"), PROBE);
    write(checkout.join("src/file"), "");
    human.berth(&shop, "claim --role web").ok();
    let port = human.berth(&checkout, "claim --role api").port();

    let nvim = human.command(&checkout.join("src"), "nvim").args("--headless -n -i NONE").spawn();
    nvim.wait_for_output(&format!("200 [api:{port}(idle)]"));
    nvim.wait_for_output(&format!("304 [api:{port}(idle)]"));
    let _server = human.serve(&checkout, port);
    nvim.wait_for_output(&format!("[api:{port}]"));

    human.berth(&shop, "daemon stop").ok();
    let shown = || nvim.stdout().lines().last().unwrap_or_default().to_owned();
    eventually("an empty statusline", || shown() == "nil []");
    human.berth(&shop, "daemon restart").ok();
    eventually("the ports again", || shown().ends_with(&format!("[api:{port}]")));
    assert_eq!(nvim.stderr(), "");
}
