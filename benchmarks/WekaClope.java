import java.lang.management.ManagementFactory;
import weka.clusterers.CLOPE;
import weka.core.Instances;
import weka.core.converters.ConverterUtils.DataSource;

/** Prints the CPU seconds of Weka's passes alone, after a first run has warmed the JVM. */
public class WekaClope {
    public static void main(String[] arguments) throws Exception {
        Instances rows = DataSource.read(arguments[0]);
        new CLOPE().buildClusterer(new Instances(rows, 0, rows.numInstances() / 10));
        CLOPE clope = new CLOPE();
        long began = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
        clope.buildClusterer(rows);
        long ended = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
        System.out.println("[" + (ended - began) / 1e9 + ", " + clope.numberOfClusters() + "]");
    }
}
