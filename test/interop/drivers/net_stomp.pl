# Drives Perl's Net::Stomp, which reads only when it is asked to.

use strict;
use warnings;
use IO::Select;
use JSON::PP;
use MIME::Base64;
use Net::Stomp;

$| = 1;
my $json = JSON::PP->new;

sub report {
    my ($command, $headers, $body) = @_;
    my %text = map { $_ => "$headers->{$_}" } keys %{ $headers // {} };
    print $json->encode({ command => $command, headers => \%text, body => encode_base64($body // '', '') }), "\n";
}

# Perl's own buffering would hide a waiting request from select.
my $input = '';

sub request {
    until ($input =~ /\n/) {
        sysread(STDIN, $input, 1 << 16, length $input) or exit;
    }
    return $json->decode(substr $input, 0, index($input, "\n") + 1, '');
}

my $to    = request();
my $stomp = Net::Stomp->new({ hostname => $to->{host}, port => $to->{port} });
my $reply = $stomp->connect({ login => $to->{login}, passcode => $to->{passcode} });
report($reply->command, $reply->headers);

my %messages;
my %perform = (
    SEND => sub {
        my ($headers, $request) = @_;
        $stomp->send({ %$headers, body => decode_base64($request->{body}), $request->{binary} ? (bytes_message => 1) : () });
    },
    SUBSCRIBE   => sub { $stomp->subscribe($_[0]) },
    UNSUBSCRIBE => sub { $stomp->unsubscribe($_[0]) },
    ACK         => sub { $stomp->ack({ frame => $messages{ delete $_[0]{'message-id'} }, %{ $_[0] } }) },
    DISCONNECT  => sub { $stomp->disconnect; report('CLOSED'); exit },
);

# The library has no calls for BEGIN, COMMIT and ABORT, and its manual sends them as frames.
sub send_frame {
    my ($headers, $request) = @_;
    $stomp->send_frame(Net::Stomp::Frame->new({ command => $request->{command}, headers => $headers }));
}

while (1) {
    while (my $frame = $stomp->receive_frame({ timeout => 0 })) {
        $messages{ $frame->message_id } = $frame if $frame->command eq 'MESSAGE';
        report($frame->command, $frame->headers, $frame->body);
    }
    die "the broker closed the connection\n" unless $stomp->socket->opened;
    next unless length $input or grep { $_ == \*STDIN } IO::Select->new(\*STDIN, $stomp->socket)->can_read;
    my $request = request();
    ($perform{ $request->{command} } // \&send_frame)->($request->{headers}, $request);
}
