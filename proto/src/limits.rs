//! Sizes past which berth refuses.

/// A request body or an MCP message.
pub const MESSAGE_BYTES: usize = 1 << 20;
/// The policy, or a file that `scan` reads.
pub const FILE_BYTES: u64 = 4 << 20;
pub const NOTE_CHARS: usize = 1000;
pub const NAME_CHARS: usize = 64;
/// Ports in one `claim --dynamic`.
pub const DYNAMIC_PORTS: u32 = 100;
