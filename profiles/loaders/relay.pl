# Run by steps.bash for a step that may leave a job in the background. Prints the paths of two new pipes, which are the
# step's stdout and stderr. It passes on what comes before the step's marker, and marks what comes later.
use strict;

my ($marker) = @ARGV;
opendir my $descriptors, '/proc/self/fd' or exit 1;
my @inherited = grep { /^\d+$/ && $_ > 2 && $_ != 201 && $_ != 202 } readdir $descriptors;
closedir $descriptors;
for (@inherited) {
    open(my $file, '<&=', $_) or next;
    close $file;
}

my @streams = map {
    pipe my $from, my $writer or exit 1;
    open my $to, '>&=', $_ or exit 1;
    +{from => $from, writer => $writer, to => $to};
} 201, 202;
my $errors = $streams[1]{to};

$SIG{INT} = $SIG{TERM} = $SIG{HUP} = 'IGNORE';
if (my $pid = fork // exit 1) {
    print join ' ', map { "/proc/$pid/fd/" . fileno $_->{writer} } @streams;
    exit;
}
$0 = 'sbxrun-relay';
chdir '/';
close $_ for *STDIN, *STDOUT, *STDERR;

sub write_all {
    my ($to, $bytes) = @_;
    substr $bytes, 0, syswrite($to, $bytes) // exit(1), '' while length $bytes;
}

while (@streams) {
    my $ready = '';
    vec($ready, fileno $_->{from}, 1) = 1 for @streams;
    select $ready, undef, undef, undef;
    my @readable = grep { vec $ready, fileno $_->{from}, 1 } @streams;
    for my $stream (@readable) {
        # The marker comes in one write and a read empties the pipe, so it is never split.
        sysread $stream->{from}, my $bytes, 1 << 20 or @streams = grep { $_ != $stream } @streams;
        if ($stream->{writer}) {
            my ($own, $end, $later) = split /(\Q$marker\E\d{3})/, $bytes, 2;
            write_all($stream->{to}, $_) for $own, $end;
            close delete $stream->{writer} if $end;
            $bytes = $later;
        }
        write_all($errors, join '', map { "[background] $_\n" } split /\n/, $bytes);
    }
}
