# frozen_string_literal: true

# berth's preload for Ruby. In a checkout of an isolated project, it asks berthd which port a
# bind or a loopback connect really gets. Without an answer, the program is left alone.
# berth writes this file. Every `ruby` fails to start if RUBYOPT names it and it is missing.
module BerthPreload
  SOCKET = "@STATE@/berthd.sock"
  PATIENCE = 0.5
  REMEMBERED = 1.0
  LOOPBACK = /\A(?:|(?:.+\.)?localhost\.?|(?:::ffff:)?127\.0\.0\.1|0\.0\.0\.0|::1?)\z/i.freeze
  NO_ANSWER = '"message":"berthd does not answer"'

  @remembered = {}
  @mentioned = {}
  @hung_until = 0.0

  # Returns the daemon's response, which is empty if no daemon is there.
  def self.ask(verb, port)
    body = %({"port":#{port}})
    daemon = ::Socket.new(:UNIX, :STREAM)
    daemon.connect_nonblock(::Socket.sockaddr_un(SOCKET))
    daemon.write("POST /v1/#{verb} HTTP/1.0\r\nContent-Length: #{body.size}\r\n\r\n#{body}")
    response = +""
    response << daemon.readpartial(65_536) while daemon.wait_readable(PATIENCE)
    @hung_until = now + (5 * REMEMBERED)
    NO_ANSWER
  rescue EOFError, SystemCallError
    response || ""
  ensure
    daemon&.close
  end

  # Returns the port to use instead, or the same object if that stays.
  def self.real_port(verb, host, given)
    port = given.to_s[/\A\d{1,5}\z/].to_i
    return given unless port.between?(1, 65_535) && (verb == :bind || LOOPBACK.match?(host.to_s))

    real, expires = @remembered.fetch(port, [port, 0.0])
    unless verb == :connect && now < [expires, @hung_until].max
      # Loading `json` here could activate another version of it than the one in a Gemfile.
      response = ask(verb, port).b
      real = (response[/\{"port":(\d+)/, 1] || port).to_i
      @remembered[port] = [real, now + REMEMBERED]
      mention(port, response) if verb == :bind
    end
    real == port ? given : real
  rescue StandardError
    given
  end

  def self.real_address(verb, socket, given)
    address = given.is_a?(::Addrinfo) ? given : ::Addrinfo.new(given)
    return given unless address.ip? && socket.local_address.socktype == ::Socket::SOCK_STREAM

    real = real_port(verb, address.ip_address, address.ip_port)
    real == address.ip_port ? given : ::Socket.sockaddr_in(real, address.ip_address)
  rescue StandardError
    given
  end

  def self.mention(port, response)
    trouble, note = %w[message note].map { |key| response[/"#{key}":"((?:[^"\\]|\\.)*)"/, 1] }
    note = "the server on #{port} is not isolated: #{trouble}" if trouble
    @mentioned[port] ||= $stderr.write("berth: #{note}\n") if note
  rescue StandardError
    nil
  end

  def self.now
    Process.clock_gettime(Process::CLOCK_MONOTONIC)
  end

  # For TCPServer, whose port is its last argument.
  module Listening
    def initialize(*args)
      args[-1] = BerthPreload.real_port(:bind, nil, args.last) if args.size.between?(1, 2)
      super(*args)
    end
  end

  # For TCPSocket.
  module Dialling
    def initialize(*args, **options)
      args[1] = BerthPreload.real_port(:connect, args[0], args[1]) if args.size > 1
      super(*args, **options)
    end
  end

  # For Socket, which `Socket.tcp` and Addrinfo use.
  module Addressing
    def bind(address)
      super(BerthPreload.real_address(:bind, self, address))
    end

    def connect(address)
      super(BerthPreload.real_address(:connect, self, address))
    end

    def connect_nonblock(address, **options)
      super(BerthPreload.real_address(:connect, self, address), **options)
    end
  end

  PATCHES = { "TCPServer" => Listening, "TCPSocket" => Dialling, "Socket" => Addressing }.freeze

  # Loading `socket` would slow every start, so each of its classes is patched as it is defined.
  module PatchOnDefinition
    def inherited(subclass)
      super
      patch = PATCHES[subclass.name]
      subclass.prepend(patch) if patch
    end
  end

  IO.singleton_class.prepend(PatchOnDefinition)
  PATCHES.each { |name, patch| Object.const_get(name).prepend(patch) if Object.const_defined?(name) }
end
