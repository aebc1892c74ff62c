# frozen_string_literal: true

# berth's preload for Ruby, which gives each checkout its own localhost. It decides nothing. It
# looks a number up in the table that berthd publishes, and asks berthd where the table says to.
# berth writes this file. Every `ruby` fails to start if RUBYOPT names it and it is missing.
# It must run on Ruby 2.6, which macOS ships.
module BerthPreload
  STATE = "@STATE@"
  STARTER = "@MOVERS@/start-daemon"
  UNINSTALLED = 127
  FORBIDDEN = 77
  # Nothing listens here. Port 0 would not do, because macOS gives another error for it.
  CLOSED = 1
  LOOPBACK = /\A(?:|(?:.+\.)?localhost\.?|(?:::ffff:)?127\.[\d.]+|0\.0\.0\.0|::1?)\z/i.freeze
  TEST_SETTINGS = /\A(\.env\.(test[a-z]*|e2e|ci|integration)(\.local)?|\.?test\.env)\z/.freeze

  # The number that the program asked for, by the call and the real port.
  @shown = {}

  def self.read(path)
    File.binread(path)
  rescue SystemCallError
    ""
  end

  def self.within?(path, directory)
    !directory.to_s.empty? && "#{path}/".b.start_with?("#{directory.to_s.chomp("/")}/".b)
  end

  def self.here
    Dir.pwd.b
  rescue SystemCallError
    "/"
  end

  # Returns the root of this process's checkout, which the table may not list yet.
  def self.own_checkout(table)
    root = here
    in_repository = false
    until root == "/"
      worktree = read("#{root}/.git").split("/")[-2] == "worktrees" || File.file?("#{root}/.jj/repo")
      return root if worktree || table.include?("\ncheckout #{root}\n")

      in_repository ||= File.exist?("#{root}/.git")
      root = File.dirname(root)
    end
    origin = ENV["BERTH_ORIGIN"]
    origin&.b if nowhere? || within?(here, origin) || (ENV["BERTH_RUN"] && !in_repository)
  end

  def self.nowhere?
    # macOS keeps its temporary directories under /private.
    plain = here.sub(%r{\A/private/}, "/")
    shared = within?(plain, "/tmp") || within?(plain, "/var/tmp")
    plain == "/" || within?(plain, ENV["TMPDIR"]) || (shared && !within?(here, ENV["HOME"]))
  end

  # Returns how far to trust the table, and its port. The last rule that matches wins.
  def self.look_up(table, root, call, number)
    verdict = ["ask", number]
    before, listed, own = table.partition("\ncheckout #{root}\n")
    return verdict if listed.empty?

    [table, before.rpartition("\nproject")[2], "\n#{own}"].each do |section|
      section.partition(/\n(?:project\n|checkout )/)[0].each_line do |line|
        name, trust, *entries = line.split
        return ["sure", number] if line.chomp == "copies #{number}" && call != "bind" && ENV["BERTH_DATA"] == "shared"
        next unless name == call && trust != "except"

        entries.each do |entry|
          numbers, port = entry.split(":")
          first, last = numbers.to_s.split("-")
          verdict = [trust.to_s, (port || number).to_i] if number.between?(first.to_i, (last || first).to_i)
        end
      end
    end
    verdict
  end

  def self.other_network?(table)
    inode = table[/\Anetwork \d+ ([1-9]\d*)/, 1]
    !inode.nil? && File.readlink("/proc/self/ns/net") != "net:[#{inode}]"
  rescue SystemCallError
    false
  end

  def self.installed?
    File.exist?("#{STATE}/bin/berth")
  end

  # Waiting in another thread keeps the program's own `$?` as it is.
  def self.start_daemon
    return UNINSTALLED unless File.exist?(STARTER)

    Process.detach(Process.spawn("/bin/sh", STARTER)).value&.exitstatus
  end

  def self.daemon_dead?
    Process.kill(0, Integer(read("#{STATE}/berthd.lock")))
    false
  rescue Errno::ESRCH, ArgumentError
    true
  rescue SystemCallError
    false
  end

  # Starts a dead berthd in a worktree that has databases, since only berthd can start those.
  def self.wake_copies
    return if ENV["BERTH_MOVER"] == "off" || !daemon_dead?

    table = read("#{STATE}/moves")
    own = table.partition("\ncheckout #{own_checkout(table)}\n")[2].partition("\ncheckout ")[0]
    start_daemon if own.match?(/^copies /)
  end

  # Returns the response, which is empty if berthd is too slow.
  def self.exchange(request, deadline)
    daemon = ::Socket.new(:UNIX, :STREAM)
    daemon.connect_nonblock(::Socket.sockaddr_un("#{STATE}/berthd.sock"))
    daemon.write(request)
    response = "".b
    while daemon.wait_readable([deadline - now, 0].max)
      return response if daemon.eof?

      response << daemon.readpartial(65_536)
    end
    ""
  ensure
    daemon&.close
  end

  # Returns berthd's answer as JSON. It has no port if there is none to be had.
  # Loading `json` here could activate another version of it than the one in a Gemfile.
  def self.ask(call, number, root, settled)
    whose = %(,"group":#{Process.getpgrp},"run":#{ENV["BERTH_RUN"].to_s[/\A\d+/] || "null"}) if call == "bind"
    body = %({"port":#{number},"cwd":#{root.bytes}#{whose}})
    # Where berthd may not be asked, the table holds and a new number stays.
    denied = settled ? "" : %({"port":#{number}})
    deadline = now + (settled ? 0.2 : 30)
    while now < deadline
      begin
        response = exchange("POST /v1/#{call} HTTP/1.0\r\nContent-Length: #{body.size}\r\n\r\n#{body}", deadline)
        return response.include?('"not_permitted"') ? denied : response if response.end_with?("}", "}\n")
      rescue Errno::EPERM, Errno::EACCES
        return denied
      rescue SystemCallError
        # A settled server needs no daemon either, but its lease and its browsers do.
        break if settled && call != "bind" && installed?

        began = now
        # macOS refuses at once when the daemon's queue is full, so success means another try.
        code = start_daemon
        return { UNINSTALLED => %({"port":#{number}}), FORBIDDEN => denied }.fetch(code, "") unless code == 0

        deadline += now - began if settled
      end
      sleep 0.01
    end
    ""
  end

  # Writes to a terminal or to the stderr of `berth run`, and never into a program's data.
  def self.tell(line)
    return unless line

    run = ENV["BERTH_RUN"].to_s
    if STDERR.tty? || run.end_with?(":#{STDERR.stat.dev}:#{STDERR.stat.ino}")
      STDERR.write("berth: #{line}\n")
    elsif !run.empty?
      File.write("/dev/tty", "berth: #{line}\n")
    end
  rescue StandardError
    nil
  end

  def self.text(answer, key)
    answer[/"#{key}":"((?:[^"\\]|\\.)*)"/, 1]&.gsub(/\\(.)/, '\1')
  end

  # Returns the port for a call, or nothing if the call must fail.
  def self.route(call, number)
    wake_copies if call != "bind"
    table = read("#{STATE}/moves")
    root = own_checkout(table)
    return number if root.nil? || ENV["BERTH_MOVER"] == "off" || other_network?(table)

    trust, port = look_up(table, root, call, number)
    return port if trust == "sure" && (port == number || installed?)

    settled = port if %w[sure likely].include?(trust)
    answer = ask(call, number, root, settled)
    given = answer[/\{"port":(\d+)/, 1]
    if given
      @rival = text(answer, "rival") if call == "bind"
      tell(text(answer, "note"))
    elsif settled.nil?
      why = text(answer, "message") || "berthd does not answer, and `berth doctor` looks for the cause"
      tell("this checkout cannot use port #{number}: #{why}")
    elsif call == "bind" && port != number && @shown[[call, port]] != number
      tell("port #{number} of this checkout is at http://localhost:#{port}")
    end
    given ? given.to_i : settled
  rescue StandardError
    number
  end

  # Returns the port to use instead, or the same object if that stays.
  def self.real_port(call, host, given)
    number = given.to_s[/\A\d{1,5}\z/].to_i
    return given unless number.between?(1, 65_535) && (call == "bind" || LOOPBACK.match?(host.to_s))
    # No other Ractor may use this module's state.
    return given if defined?(::Ractor) && ::Ractor.current != ::Ractor.main

    port = route(call, number)
    raise Errno::EADDRNOTAVAIL if port.nil? && call == "bind"
    return CLOSED if port.to_i.zero?

    @shown[[call, port]] = number
    port == number ? given : port
  end

  def self.shown_port(call, _host, port)
    @shown.fetch([call, port], port)
  rescue StandardError
    port
  end

  # Passes the port of a TCP socket's address through one of the two methods above. The address is
  # packed, or is an Addrinfo.
  def self.translate(how, call, socket, given)
    address = given.is_a?(String) && given.bytesize >= 16 ? ::Addrinfo.new(given) : given
    return given unless address.is_a?(::Addrinfo) && address.ip?
    return given unless socket.getsockopt(:SOCKET, :TYPE).int == ::Socket::SOCK_STREAM

    port = send(how, call, address.ip_address, address.ip_port)
    return given if port == address.ip_port

    given.is_a?(String) ? ::Socket.sockaddr_in(port, address.ip_address) : ::Addrinfo.tcp(address.ip_address, port)
  end

  # Returns the host and the port to use instead of one of libpq's.
  def self.libpq_address(host, address, number)
    return [host, real_port("connect", address, number)] unless address.empty?
    return [host, real_port("connect", host, number)] unless host.empty? || host.start_with?("/")

    path = "#{host.chomp("/")}/.s.PGSQL.#{number}\n" unless host.empty?
    port = read("#{STATE}/moves").include?("\nsocket #{number} #{path}".b) ? route("connect-socket", number) : number
    return [host, number] if port == number

    link = "#{STATE}/data/#{port}.sock"
    File.symlink?(link) ? ["#{STATE}/data/#{File.dirname(File.readlink(link))}", port] : [STATE, CLOSED]
  end

  # Returns the connection string to use instead. `driver` is PG::Connection.
  def self.libpq_target(driver, target)
    own = driver.conninfo_parse(target).select { |it| it[:val] }.to_h { |it| [it[:keyword], it[:val]] }
    # A service's file may name any server.
    return target if (own["service"] || ENV["PGSERVICE"]) && !(own["host"] && own["port"])

    list = ->(key) { (own[key] || ENV["PG#{key.upcase}"]).to_s.split(",", -1) }
    hosts, addresses, ports = list.call("host"), list.call("hostaddr"), list.call("port")
    numbers = Array.new([hosts.size, addresses.size, 1].max) { |at| ((ports[at] || ports[0]).to_s[/\d+/] || 5432).to_i }
    moved = numbers.each_with_index.map { |number, at| libpq_address(hosts[at].to_s, addresses[at].to_s, number) }
    return target if moved.map(&:last) == numbers

    own["host"], own["port"] = moved.transpose.map { |column| column.join(",") }
    own.map { |key, value| "#{key}=#{driver.quote_connstr(value)}" }.join(" ")
  rescue StandardError
    target
  end

  # Lets the database addresses that berth exported give way to the env file of a test suite.
  # Detaching the helper keeps the program's own `$?` as it is.
  def self.notice_test_settings(path)
    return unless TEST_SETTINGS.match?(File.basename(path)) && File.file?(path) && installed?

    reader, writer = IO.pipe
    Process.detach(Process.spawn("#{STATE}/bin/berth", "data", "for-tests", File.expand_path(path), out: writer, err: File::NULL))
    writer.close
    reader.binmode.read.to_s.scan(/([^=]+)=([^\0]*)\0/) { |name, value| ENV[name] = value }
    reader.close
    nil
  rescue StandardError
    nil
  end

  # Makes a call, and names the server that has the port if that is why it fails.
  def self.naming_rival
    yield
  rescue Errno::EADDRINUSE
    tell(@rival)
    raise
  end

  def self.now
    Process.clock_gettime(Process::CLOCK_MONOTONIC)
  end

  # For TCPServer, whose port is its last argument.
  module Listening
    def initialize(*args)
      args[-1] = BerthPreload.real_port("bind", nil, args.last) if args.size.between?(1, 2)
      BerthPreload.naming_rival { super(*args) }
    end
  end

  # For TCPSocket. Ruby 2.6 would pass an empty `**options` on as one more argument.
  module Dialling
    def initialize(*args)
      args[1] = BerthPreload.real_port("connect", args[0], args[1]) if args.size > 1
      super(*args)
    end
    ruby2_keywords(:initialize) if respond_to?(:ruby2_keywords, true)

    { addr: "bind", peeraddr: "connect" }.each do |name, call|
      define_method(name) { |*args| super(*args).tap { |parts| parts[1] = BerthPreload.shown_port(call, nil, parts[1]) } }
    end
  end

  # For Socket, which `Socket.tcp` and Addrinfo use.
  module Addressing
    { bind: "bind", connect: "connect", connect_nonblock: "connect" }.each do |name, call|
      define_method(name) do |address, *rest|
        BerthPreload.naming_rival { super(BerthPreload.translate(:real_port, call, self, address), *rest) }
      end
      ruby2_keywords(name) if respond_to?(:ruby2_keywords, true)
    end
  end

  # For BasicSocket, so that a program is shown the number that it asked for.
  module Naming
    { getsockname: "bind", local_address: "bind", getpeername: "connect", remote_address: "connect" }.each do |name, call|
      define_method(name) { BerthPreload.translate(:shown_port, call, self, super()) }
    end
  end

  # For PG::Connection, whose every way of connecting gets libpq's string here.
  module Postgres
    def parse_connect_args(*args)
      BerthPreload.libpq_target(self, super(*args))
    end
  end

  # For File, with the calls by which env files are loaded.
  module Opening
    %i[open read readlines foreach].each do |name|
      define_method(name) do |*args, &block|
        BerthPreload.notice_test_settings(args[0])
        super(*args, &block)
      end
      ruby2_keywords(name) if respond_to?(:ruby2_keywords, true)
    end
  end

  PATCHES = { "TCPServer" => Listening, "TCPSocket" => Dialling, "Socket" => Addressing, "BasicSocket" => Naming }.freeze

  # Loading `socket` would slow every start, so each of its classes is patched as it is defined.
  module PatchOnDefinition
    def inherited(subclass)
      super
      patch = PATCHES[subclass.name]
      subclass.prepend(patch) if patch
    end
  end

  # The same for the pg gem, whose class comes straight from Object.
  module PatchPostgres
    def inherited(subclass)
      super
      subclass.singleton_class.prepend(Postgres) if Object.equal?(self) && subclass.name == "PG::Connection"
    end
  end

  Object.extend(PatchPostgres)
  Object.const_get("PG::Connection").singleton_class.prepend(Postgres) if defined?(::PG::Connection)
  File.singleton_class.prepend(Opening) if ENV["BERTH_DATA_DEFAULTS"]
  # A native driver connects unseen.
  wake_copies
  IO.singleton_class.prepend(PatchOnDefinition)
  PATCHES.each { |name, patch| Object.const_get(name).prepend(patch) if Object.const_defined?(name) }
end
