//! A real pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use nix::fcntl::{F_SETFD, FdFlag, fcntl};
use nix::pty::{Winsize, openpty};

use crate::eventually;

/// Written through the terminal last, to show that everything before it has been read.
const END: &str = "\x04end of output\x04";

pub struct Terminal {
    pub path: PathBuf,
    keyboard: File,
    device: OwnedFd,
    screen: Arc<Mutex<Vec<u8>>>,
}

impl Terminal {
    pub fn open() -> Self {
        let size = Winsize { ws_row: 50, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 };
        let pty = openpty(&size, None).unwrap();
        for end in [&pty.master, &pty.slave] {
            fcntl(end, F_SETFD(FdFlag::FD_CLOEXEC)).unwrap();
        }
        let keyboard = File::from(pty.master);
        let screen = Arc::<Mutex<Vec<u8>>>::default();
        let (mut output, shown) = (keyboard.try_clone().unwrap(), screen.clone());
        std::thread::spawn(move || {
            let mut chunk = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut chunk) {
                shown.lock().unwrap().extend(&chunk[..length]);
            }
        });
        let path = nix::unistd::ttyname(&pty.slave).unwrap();
        Self { path, keyboard, device: pty.slave, screen }
    }

    pub fn type_text(&self, text: &str) {
        (&self.keyboard).write_all(text.as_bytes()).unwrap();
    }

    pub fn screen(&self) -> String {
        String::from_utf8_lossy(&self.screen.lock().unwrap()).replace("\r\n", "\n")
    }

    /// All that was written, once the writer has exited.
    pub fn final_screen(&self) -> String {
        // macOS takes the terminal away from everyone when its session ends.
        if nix::unistd::write(&self.device, END.as_bytes()).is_ok() {
            eventually("the terminal's output", || self.screen().contains(END));
        }
        self.screen().replace(END, "")
    }
}
