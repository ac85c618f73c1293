<?php
// What both workers share: the database, the provider and the polling loop.

function connect(): PDO
{
    $url = parse_url(getenv('DATABASE_URL'));
    $name = ltrim($url['path'], '/');
    $dsn = "pgsql:host={$url['host']};port={$url['port']};dbname=$name";
    return new PDO($dsn, $url['user'], $url['pass'] ?? null);
}

function query(PDO $db, string $sql, mixed ...$values): array|false
{
    $statement = $db->prepare($sql);
    $statement->execute($values);
    return $statement->fetch(PDO::FETCH_ASSOC);
}

/** The provider said no, and will say no again. */
class Refused extends RuntimeException
{
}

function post(string $path, int $order, ?string $key = null): void
{
    $headers = ['Content-Type: application/json', ...($key ? ["Idempotency-Key: $key"] : [])];
    $context = stream_context_create(['http' => [
        'method' => 'POST',
        'header' => $headers,
        'content' => json_encode(['order' => $order]),
        'timeout' => 10,
        'ignore_errors' => true,
    ]]);
    $body = @file_get_contents(getenv('PROVIDER_URL') . $path, false, $context);
    $status = $body === false ? 0 : (int) explode(' ', $http_response_header[0])[1];
    if ($status === 422) {
        throw new Refused($path);
    }
    if (intdiv($status, 100) !== 2) {
        throw new RuntimeException("$path failed with status $status");
    }
}

/** Call $work until SIGTERM, with a pause whenever it finds nothing to do or throws. */
function poll(callable $work): void
{
    $stop = false;
    pcntl_async_signals(true);
    pcntl_signal(SIGTERM, function () use (&$stop) {
        $stop = true;
    });
    while (!$stop) {
        try {
            $busy = $work($db ??= connect());
        } catch (RuntimeException $error) {
            error_log($error->getMessage());
            // Closing the connection rolls back whatever was open.
            [$busy, $db, $error] = [false, null, null];
        }
        if (!$busy && !$stop) {
            sleep(10);
        }
    }
}
