//! Servers that run on Python.

use crate::Runtime::Python;
use crate::Tool;
use crate::row::{config, second, server};

const fn back_end(programs: &'static str, default_port: u16) -> Tool {
    server(programs, Python, "api", default_port)
}

const fn page(programs: &'static str, default_port: u16) -> Tool {
    server(programs, Python, "web", default_port)
}

const fn jupyter(programs: &'static str) -> Tool {
    page(programs, 8888)
        .called("jupyter")
        .flag("--port --ServerApp.port")
        .strict("--port-retries=0")
        .variable("JUPYTER_PORT")
}

const fn reflex(tool: Tool) -> Tool {
    tool.only(&["run"]).valued("--env --loglevel").last_flag_wins().read()
}

#[rustfmt::skip]
pub const ROWS: &[Tool] = &[
    back_end("manage.py django-admin django", 8000).called("django")
        .only(&["runserver", "runserver_plus"]).valued("--settings --pythonpath --verbosity -v")
        .operand().marked_by("manage.py").started_with("python3 manage.py runserver").run(),
    back_end("flask", 5000).only(&["run"]).valued("--app -A").flag("--port -p").last_flag_wins()
        .variable("FLASK_RUN_PORT").packages("flask").run(),
    back_end("fastapi", 8000).only(&["dev", "run"]).flag("--port").last_flag_wins()
        .packages("fastapi").run(),
    back_end("uvicorn", 8000).flag("--port").last_flag_wins().variable("UVICORN_PORT")
        .packages("uvicorn").run(),
    back_end("gunicorn", 8000).address("--bind -b", "{host}:{port}")
        .variable_as("GUNICORN_CMD_ARGS", "--bind={host}:{port}").exposed_by_port()
        .configured(&[config("gunicorn.conf.py", "bind")]).titled("gunicorn:")
        .complains(&["connection in use"]).packages("gunicorn").run(),
    back_end("hypercorn", 8000).address("--bind -b", "{host}:{port}").run(),
    back_end("daphne", 8000).flag("--port -p").last_flag_wins().run(),
    back_end("waitress-serve", 8080).called("waitress").flag("--port").options_first().run(),
    back_end("granian", 8000).flag("--port").last_flag_wins().variable("GRANIAN_PORT").run(),
    back_end("litestar", 8000).only(&["run"]).valued("--app").flag("--port -p").last_flag_wins()
        .variable("LITESTAR_PORT").packages("litestar").read(),
    back_end("sanic", 8000).flag("--port -p").last_flag_wins().read(),
    page("http.server", 8000).valued("--bind -b --directory -d --protocol").operand().run(),
    // Reflex refuses the flag of a half that it does not start, and has one port under `--env
    // prod`.
    reflex(back_end("reflex", 8000)).with_option("--backend-only").flag("--backend-port"),
    reflex(page("reflex", 3000)).with_option("--frontend-only --env").flag("--frontend-port"),
    reflex(page("reflex", 3000)).flag("--frontend-port")
        .seconds(&[second("back end", 8000).role("api").flag("--backend-port")])
        .marked_by("rxconfig.py").started_with("reflex run"),

    // Notebooks and tools for data.
    jupyter("jupyter").only(&["lab", "notebook", "server"]).run(),
    jupyter("jupyter-lab jupyter-notebook jupyter-server jupyterlab")
        .unless("build clean list stop password paths").run(),
    page("marimo", 2718).only(&["edit", "run"]).flag("--port -p").last_flag_wins().read(),
    page("streamlit", 8501).only(&["run", "hello"]).flag("--server.port").last_flag_wins()
        .variable("STREAMLIT_SERVER_PORT")
        .configured(&[config(".streamlit/config.toml", "server.port")]).read(),
    page("gradio", 7860).variable("GRADIO_SERVER_PORT").read(),
    page("datasette", 8001).unless("install uninstall publish package plugins inspect")
        .flag("--port -p").last_flag_wins().read(),
    page("mlflow", 5000).only(&["ui", "server"]).flag("--port -p").last_flag_wins()
        .variable("MLFLOW_PORT").read(),
    page("celery", 5555).called("flower").only(&["flower"]).valued("-A --app -b --broker")
        .flag("--port= --port").last_flag_wins().read(),
    page("tensorboard", 6006).flag("--port").last_flag_wins().read(),

    // Documentation.
    server("mkdocs", Python, "docs", 8000).only(&["serve"]).valued("--config-file -f")
        .address("--dev-addr -a", "{host}:{port}").last_flag_wins()
        .configured(&[config("mkdocs.yml mkdocs.yaml", "dev_addr")])
        .marked_by("mkdocs.yml").started_with("mkdocs serve").run(),
    server("sphinx-autobuild", Python, "docs", 8000).flag("--port").last_flag_wins().run(),
    server("pelican", Python, "docs", 8000).with_option("--listen -l").flag("--port -p")
        .last_flag_wins().read(),
];
