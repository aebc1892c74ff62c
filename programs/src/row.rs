//! The words in which rows are written. A method that does not fit its row's kind stops the build.

use crate::{
    Argument, Client, Config, Environment, Evidence, Interpreter, Kind, Names, Runtime, Second,
    Server, Tasks, Tool, Variable, Verbs, Wrapper,
};

/// Starts a row. The first of `programs` is also its name, unless [`Tool::called`] gives another.
pub const fn tool(programs: &'static str, kind: Kind) -> Tool {
    let mut length = 0;
    while length < programs.len() && programs.as_bytes()[length] != b' ' {
        length += 1;
    }
    Tool {
        name: programs.split_at(length).0,
        programs: Names(programs),
        verbs: Verbs::Any,
        needs: Names::NONE,
        valued: Names::NONE,
        kind,
        runtime: Runtime::Native,
        seconds: &[],
        titles: Names::NONE,
        bind_messages: &[],
        marks: Names::NONE,
        start: None,
        packages: Names::NONE,
        evidence: Evidence::Unchecked,
    }
}

/// Starts a server's row. A `default_port` of 0 says that it has none.
pub const fn server(
    programs: &'static str,
    runtime: Runtime,
    role: &'static str,
    default_port: u16,
) -> Tool {
    let server = Server {
        role,
        default_port: if default_port == 0 { None } else { Some(default_port) },
        default_host: "127.0.0.1",
        argument: None,
        host_argument: None,
        strict: None,
        last_flag_wins: false,
        options_first: false,
        needs_port: false,
        variable: None,
        reads_port: false,
        is_exposed_by_port: false,
        configs: &[],
    };
    Tool { runtime, ..tool(programs, Kind::Server(server)) }
}

pub const fn client(programs: &'static str, client: Client) -> Tool {
    tool(programs, Kind::Client(client))
}

pub const fn wrapper(programs: &'static str) -> Tool {
    let (directory, environment) = (Names::NONE, Environment::Kept);
    let wrapper = Wrapper { is_separated: false, operands: 0, directory, environment };
    tool(programs, Kind::Wrapper(wrapper))
}

pub const fn interpreter(programs: &'static str, runtime: Runtime, inline: &'static str) -> Tool {
    let interpreter = Interpreter { inline: Names(inline), compiles: false };
    Tool { runtime, ..tool(programs, Kind::Interpreter(interpreter)) }
}

pub const fn runner(programs: &'static str, tasks: Tasks) -> Tool {
    tool(programs, Kind::TaskRunner(tasks))
}

pub const fn config(files: &'static str, keys: &'static str) -> Config {
    Config { files: Names(files), keys: Names(keys) }
}

pub const fn second(name: &'static str, default_port: u16) -> Second {
    Second {
        name,
        default_port,
        role: None,
        opened_by: Names::NONE,
        flag: None,
        variable: None,
        configs: &[],
    }
}

impl Second {
    pub(crate) const fn role(self, role: &'static str) -> Self {
        Self { role: Some(role), ..self }
    }

    pub(crate) const fn opened_by(self, options: &'static str) -> Self {
        Self { opened_by: Names(options), ..self }
    }

    pub(crate) const fn flag(self, flag: &'static str) -> Self {
        Self { flag: Some(flag), ..self }
    }

    pub(crate) const fn variable(self, name: &'static str, form: &'static str) -> Self {
        Self { variable: Some(Variable { name, form }), ..self }
    }

    pub(crate) const fn configured(self, configs: &'static [Config]) -> Self {
        Self { configs, ..self }
    }
}

/// The methods for any row.
impl Tool {
    pub(crate) const fn called(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    pub(crate) const fn only(self, verbs: &'static [&'static str]) -> Self {
        Self { verbs: Verbs::Only(verbs), ..self }
    }

    pub(crate) const fn unless(self, verbs: &'static str) -> Self {
        Self { verbs: Verbs::Unless(Names(verbs)), ..self }
    }

    pub(crate) const fn with_option(self, options: &'static str) -> Self {
        Self { needs: Names(options), ..self }
    }

    pub(crate) const fn valued(self, options: &'static str) -> Self {
        Self { valued: Names(options), ..self }
    }

    pub(crate) const fn on(self, runtime: Runtime) -> Self {
        Self { runtime, ..self }
    }

    pub(crate) const fn seconds(self, seconds: &'static [Second]) -> Self {
        Self { seconds, ..self }
    }

    pub(crate) const fn titled(self, titles: &'static str) -> Self {
        Self { titles: Names(titles), ..self }
    }

    pub(crate) const fn complains(self, bind_messages: &'static [&'static str]) -> Self {
        Self { bind_messages, ..self }
    }

    pub(crate) const fn marked_by(self, files: &'static str) -> Self {
        Self { marks: Names(files), ..self }
    }

    pub(crate) const fn started_with(self, command: &'static str) -> Self {
        Self { start: Some(command), ..self }
    }

    pub(crate) const fn packages(self, packages: &'static str) -> Self {
        Self { packages: Names(packages), ..self }
    }

    pub(crate) const fn run(self) -> Self {
        Self { evidence: Evidence::Run, ..self }
    }

    pub(crate) const fn read(self) -> Self {
        Self { evidence: Evidence::Read, ..self }
    }
}

/// The methods for a server's row.
impl Tool {
    const fn as_server(&mut self) -> &mut Server {
        match &mut self.kind {
            Kind::Server(server) => server,
            _ => panic!("this row is not a server's"),
        }
    }

    /// Its flag takes a number.
    pub(crate) const fn flag(self, flags: &'static str) -> Self {
        self.address(flags, "{port}")
    }

    /// Its flag takes a value of this form.
    pub(crate) const fn address(mut self, flags: &'static str, form: &'static str) -> Self {
        self.as_server().argument = Some(Argument { flags: Names(flags), form });
        self
    }

    pub(crate) const fn operand(self) -> Self {
        self.flag("")
    }

    pub(crate) const fn or_with_host(mut self, flags: &'static str, form: &'static str) -> Self {
        self.as_server().host_argument = Some(Argument { flags: Names(flags), form });
        self
    }

    pub(crate) const fn host(mut self, host: &'static str) -> Self {
        self.as_server().default_host = host;
        self
    }

    pub(crate) const fn strict(mut self, flag: &'static str) -> Self {
        self.as_server().strict = Some(flag);
        self
    }

    pub(crate) const fn last_flag_wins(mut self) -> Self {
        self.as_server().last_flag_wins = true;
        self
    }

    pub(crate) const fn options_first(mut self) -> Self {
        self.as_server().options_first = true;
        self
    }

    pub(crate) const fn needs_port(mut self) -> Self {
        self.as_server().needs_port = true;
        self
    }

    /// Its variable takes a number.
    pub(crate) const fn variable(self, name: &'static str) -> Self {
        self.variable_as(name, "{port}")
    }

    pub(crate) const fn variable_as(mut self, name: &'static str, form: &'static str) -> Self {
        self.as_server().variable = Some(Variable { name, form });
        self
    }

    pub(crate) const fn reads_port(mut self) -> Self {
        self.as_server().reads_port = true;
        self
    }

    pub(crate) const fn exposed_by_port(mut self) -> Self {
        self.as_server().is_exposed_by_port = true;
        self
    }

    pub(crate) const fn configured(mut self, configs: &'static [Config]) -> Self {
        self.as_server().configs = configs;
        self
    }
}

/// The methods for a wrapper's or an interpreter's row.
impl Tool {
    const fn as_wrapper(&mut self) -> &mut Wrapper {
        match &mut self.kind {
            Kind::Wrapper(wrapper) => wrapper,
            _ => panic!("this row is not a wrapper's"),
        }
    }

    pub(crate) const fn separated(mut self) -> Self {
        self.as_wrapper().is_separated = true;
        self
    }

    pub(crate) const fn after_operands(mut self, count: usize) -> Self {
        self.as_wrapper().operands = count;
        self
    }

    pub(crate) const fn directory(mut self, options: &'static str) -> Self {
        self.as_wrapper().directory = Names(options);
        self
    }

    pub(crate) const fn environment(mut self, environment: Environment) -> Self {
        self.as_wrapper().environment = environment;
        self
    }

    pub(crate) const fn compiles(mut self) -> Self {
        match &mut self.kind {
            Kind::Interpreter(interpreter) => interpreter.compiles = true,
            _ => panic!("this row is not an interpreter's"),
        }
        self
    }
}
