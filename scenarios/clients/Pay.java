import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;

public class Pay {
    public static void main(String[] words) throws Exception {
        var body = HttpRequest.BodyPublishers.ofString("order=" + words[1]);
        var request = HttpRequest.newBuilder(URI.create(words[0])).POST(body).build();
        var reply = HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString());
        System.exit(reply.statusCode() == 201 ? 0 : 1);
    }
}
