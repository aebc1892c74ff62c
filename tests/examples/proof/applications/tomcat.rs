//! A JVM server that puts itself in the background, and is stopped through a second port.

use berth_tests::{Machine, private_network};

use super::Application;
use crate::trial::Trial;

pub const APPLICATION: Application = Application {
    name: "tomcat",
    about: "Debian's Tomcat 10.1 with its examples, from `tomcat10-instance-create` (Java)",
    install: r#"
        debian default-jre-headless tomcat10-examples tomcat10-user
        unshare --net tomcat10-instance-create shop
        cp -rL /usr/share/tomcat10-examples/examples shop/webapps
        printf '%s\n' '/logs/*' '/temp/*' '/work/*' '!.keep' >shop/.gitignore
        touch shop/{logs,temp,work}/.keep
    "#,
    trial,
};

/// The scripts in the instance's own bin/ name the directory that it was made in.
const CATALINA: &str = "env CATALINA_BASE=$PWD /usr/share/tomcat10/bin/catalina.sh";
const PAGE: &str = "/examples/jsp/jsp2/el/basic-arithmetic.jsp";

fn trial(application: &Application) {
    private_network();
    let machine = Machine::new();
    let trial = Trial::new(&machine, application);
    trial.mark(&format!("webapps{PAGE}"), "Basic Arithmetic");
    trial.each(&format!("berth run --detach -- {CATALINA} start"));
    let mut tabs = trial.browse(&trial.urls(8080), PAGE);
    trial.check("the page", &tabs.texts("h1"));
    let pages = trial.each(&format!("berth run -- curl -fsS localhost:8080{PAGE}"));
    trial.check("the page that a program reads", &pages);
    trial.check_focus(&mut tabs, &format!("http://localhost:8080{PAGE}"), "h1");

    // This sends a word to localhost:8005, which any Tomcat there would obey.
    trial.finish_with(&format!("berth run -- {CATALINA} stop"), 8080);
}
