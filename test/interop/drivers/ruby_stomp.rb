# Drives Ruby's stomp.

require 'json'
require 'stomp'

$stdout.sync = true

def report(command, headers = {}, body = '')
  $stdout.write("#{JSON.generate(command: command, headers: headers, body: [body].pack('m0'))}\n")
end

to = JSON.parse($stdin.gets)
headers = {}
if to['beat'].positive?
  # The library offers no version by default, and 1.0 has no heart-beats.
  host = to['vhost'].empty? ? to['host'] : to['vhost']
  headers = { 'accept-version' => '1.2', 'host' => host, 'heart-beat' => "#{to['beat']},#{to['beat']}" }
end
client = Stomp::Client.new(
  hosts: [{ login: to['login'], passcode: to['passcode'], host: to['host'], port: to['port'] }],
  connect_headers: headers,
  reliable: false # reconnecting would hide a drop
)
report(client.connection_frame.command, client.connection_frame.headers)

def perform(client, request, messages)
  headers = request['headers'].transform_keys(&:to_sym)
  case request['command']
  when 'SEND'
    body = request['body'].unpack1('m0')
    body.force_encoding('UTF-8') unless request['binary']
    receipt = headers.delete(:receipt)
    on_receipt = receipt && proc { report('RECEIPT', 'receipt-id' => receipt) }
    client.publish(headers.delete(:destination), body, headers, &on_receipt)
  when 'SUBSCRIBE'
    client.subscribe(headers.delete(:destination), headers) do |message|
      messages[message.headers['message-id']] = message
      report('MESSAGE', message.headers, message.body)
    end
  when 'UNSUBSCRIBE'
    client.unsubscribe(headers.delete(:destination), headers)
  when 'ACK', 'NACK'
    client.public_send(request['command'].downcase, messages.fetch(headers.delete(:'message-id')), headers)
  when 'BEGIN', 'COMMIT', 'ABORT'
    client.public_send(request['command'].downcase, headers[:transaction])
  when 'DISCONNECT'
    client.close
    report('CLOSED')
  end
end

# The library raises an ERROR in the thread that made the client, whatever that
# thread is doing. So this one only waits, and takes no second interruption.
Thread.handle_interrupt(Stomp::Error::BrokerException => :never) do
  messages = {}
  requests = Thread.new { $stdin.each_line { |line| perform(client, JSON.parse(line), messages) } }
  Thread.handle_interrupt(Stomp::Error::BrokerException => :immediate) { requests.join }
rescue Stomp::Error::BrokerException => e
  report('ERROR', { 'message' => e.message }, e.broker_backtrace)
end
