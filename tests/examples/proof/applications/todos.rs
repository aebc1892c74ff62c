//! The to-do list that both of Better-T-Stack's applications have.

use serde_json::json;

use crate::trial::Trial;

/// The page, on 3001, calls an API whose address is written as `localhost:3000`. The API allows
/// only the origin `localhost:3001`.
pub fn check(trial: &Trial) {
    let (pages, _) = (trial.urls(3001), trial.urls(3000));
    let mut tabs = trial.browse(&pages, "/todos");
    trial.check("the page", &tabs.texts("[data-slot=card-title]"));
    tabs.each(|browser, mark| {
        browser.see("p", "No todos yet");
        browser.step(json!(["fill", "form input", mark]));
        browser.click("form button");
        browser.see("li label", "");
    });
    tabs.go_to("/todos");
    trial.check("rows that the page sent to localhost:3000", &tabs.texts("li label"));
    let rows = trial.each("berth run -- curl -fsS localhost:3000/trpc/todo.getAll");
    trial.check("rows that a program reads there", &rows);
    trial.check_focus(&mut tabs, "http://localhost:3001/todos", "li label");
}
